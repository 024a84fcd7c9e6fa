package symbols_test

import (
	"fmt"
	"log"
	"os"
	"reflect"

	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/symbols"
)

// This names an address in a file, with no process.
func ExampleModule_Name() {
	cache := symbols.NewCache(symbols.Options{})
	defer cache.Close()
	module, err := cache.Open("/bin/bash", "")
	if err != nil {
		log.Fatal(err)
	}
	function, _ := module.Lookup("execute_command")
	calls := module.Name([]uint64{function.Addr + 1})[0]
	// Inlined calls come first. With DWARF, each call has a File and a Line too.
	fmt.Println(calls[len(calls)-1].Function)
	// Output: execute_command
}

// This finds the module at an address of a process, here our own.
func ExampleSpace_Find() {
	process, err := ptrace.Open(os.Getpid())
	if err != nil {
		log.Fatal(err)
	}
	defer process.Close()
	mappings, err := process.Mappings()
	if err != nil {
		log.Fatal(err)
	}
	cache := symbols.NewCache(symbols.Options{})
	defer cache.Close()
	space := cache.NewSpace(symbols.Target{Arch: process.Arch(), Memory: process, Proc: process.Dir()}, mappings)

	addr := uint64(reflect.ValueOf(fmt.Println).Pointer())
	image := space.Find(addr)
	start, end, _ := image.Text()
	vaddr := addr - image.Bias // this is what to give to image.Name
	fmt.Println(image == space.Main(), start <= vaddr && vaddr < end)
	// Output: true true
}

func ExampleDemangle() {
	full, short := symbols.Demangle("_ZNSt6vectorIiSaIiEE9push_backERKi")
	fmt.Println(full)
	fmt.Println(short)
	// Output:
	// std::vector<int, std::allocator<int> >::push_back(int const&)
	// std::vector::push_back
}
