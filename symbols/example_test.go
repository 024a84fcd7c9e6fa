package symbols_test

import (
	"fmt"
	"log"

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

func ExampleDemangle() {
	full, short := symbols.Demangle("_ZNSt6vectorIiSaIiEE9push_backERKi")
	fmt.Println(full)
	fmt.Println(short)
	// Output:
	// std::vector<int, std::allocator<int> >::push_back(int const&)
	// std::vector::push_back
}
