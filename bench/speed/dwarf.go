package main

import (
	"debug/elf"
	"slices"
	"strings"
)

const muchDWARF = 100 << 20

func (b *bench) dwarf() {
	b.dumpLarge("GCC", b.large("g++"), true)
	b.dumpLarge("GCC, compressed", b.large("g++", "-Wl,--compress-debug-sections=zlib"), true)
	// Clang writes no .debug_aranges, without which eu-stack finds no lines. It is still the one to beat.
	b.dumpLarge("Clang", b.large("clang++"), false)
}

// large links the target after as many copies of the filler as it takes. So its own unit is the last to be found.
func (b *bench) large(compiler string, linking ...string) string {
	filler := b.made("filler.o", compiler, "-std=c++17", "-O2", "-g", "-c", sources+"filler.cc")
	target := b.made("target.o", compiler, "-x", "c++", "-O2", "-g", "-c", sources+"target.c")
	copies := slices.Repeat([]string{filler}, int(muchDWARF/unsharedDWARF(filler))+1)
	return b.made("large", slices.Concat([]string{compiler, "-pthread"}, linking, copies, []string{target})...)
}

// unsharedDWARF leaves out an object's strings, which the linker merges.
func unsharedDWARF(object string) (size uint64) {
	file := must(elf.Open(object))
	defer file.Close()
	for _, section := range file.Sections {
		if strings.HasPrefix(section.Name, ".debug_") && section.Flags&elf.SHF_MERGE == 0 {
			size += section.Size
		}
	}
	return size
}

func (b *bench) dumpLarge(build, program string, euStackHasLines bool) {
	t := b.startBuilt(program, alone)
	defer t.end()
	peers := []tool{euStack(t, alone, true), gdb(t, alone)}
	if !euStackHasLines {
		peers[0].name, peers[0].holds = "eu-stack (no lines)", alone.frames(false)
	}
	c := b.outrun("Dump with 100 MB of DWARF: "+build, 0.5, b.ourDump(t, alone, true), peers[0], peers[1])
	b.compare("Its peak memory", megabytes, c[0].memory, 0.5, figure{peers[0].name, c[1].memory}, figure{peers[1].name, c[2].memory})
}
