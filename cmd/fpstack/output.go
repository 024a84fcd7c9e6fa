package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/report/dumpview"
	"github.com/fpstack/fpstack/internal/stack"
)

// plainFormats are those of all but profiles.
const plainFormats = "text or json"

// outputFlags say where a report goes, and in which format.
type outputFlags struct {
	path, format string
	color        choice
}

// register adds the flags; formats lists the ones that the command can write.
func (f *outputFlags) register(flags *pflag.FlagSet, formats string) {
	flags.StringVarP(&f.path, "output", "o", "", "write to `FILE`, whose ending gives the format")
	flags.StringVar(&f.format, "format", "", "the `FORMAT`: "+formats)
	offer(flags, "format", strings.Split(strings.Replace(formats, " or ", ", ", 1), ", "))
	f.color.register(flags, "color", "auto follows the terminal and NO_COLOR", "auto", "always", "never")
}

// colored reports whether to use colour on a terminal, or on something else.
func (f *outputFlags) colored(terminal bool) bool {
	if f.color.String() == "auto" {
		return terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	return f.color.String() == "always"
}

// An output is ready to take one report.
type output struct {
	format report.Format
	color  bool
	width  int // of the terminal; zero if it is none

	file   *report.File // nil without -o
	stream *os.File
	// name is the last part of the file's path, and elsewhere is where the report is if that has failed.
	name, elsewhere string
}

// open fails now if the report could not be written later. Without -o it goes to stream.
func (f *outputFlags) open(stream *os.File) (*output, error) {
	format, err := report.ChooseFormat(f.format, f.path)
	if err != nil {
		return nil, &exit{misuse, err}
	}
	o := &output{format: format, stream: stream, color: f.colored(false)}
	if f.path != "" {
		o.name = filepath.Base(f.path)
		o.file, err = report.Create(f.path)
		return o, err
	}
	if width, _, err := term.GetSize(int(stream.Fd())); err == nil {
		if format.Binary() {
			return nil, usagef("%s is not for a terminal; give -o FILE", format)
		}
		o.width, o.color = width, f.colored(true)
	}
	return o, nil
}

// openPlain is open for a command that writes only text and JSON.
func (f *outputFlags) openPlain(stream *os.File) (*output, error) {
	if format, err := report.ChooseFormat(f.format, f.path); err != nil || format != report.Text && format != report.JSON {
		return nil, usagef("this is written as " + plainFormats + "; the other formats are for profiles, as from fpstack record")
	}
	return f.open(stream)
}

// write writes the report. A file gets all of it or stays as it was.
func (o *output) write(content func(io.Writer) error) error {
	if o.file == nil {
		err := buffered(o.stream, content)
		if failure, ok := errors.AsType[*os.PathError](err); ok {
			return fmt.Errorf("cannot write the report: %w", failure.Err)
		}
		return err
	}
	defer o.file.Discard()
	err := buffered(o.file, content)
	if err == nil {
		err = o.file.Commit()
	}
	if err != nil && !errors.Is(err, syscall.EPIPE) && o.saveElsewhere(content) {
		return fmt.Errorf("%w; it is saved as %s instead", err, o.elsewhere)
	}
	return err
}

// saveElsewhere is for a report whose file has failed at the end, when what it says cannot be had again.
func (o *output) saveElsewhere(content func(io.Writer) error) bool {
	o.file.Discard() // which may free the space
	for _, dir := range []string{os.TempDir(), "/var/tmp", "/dev/shm", "."} {
		file, err := os.CreateTemp(dir, "fpstack-*-"+o.name)
		if err != nil {
			continue
		}
		if errors.Join(buffered(file, content), file.Close()) != nil {
			_ = os.Remove(file.Name())
			continue
		}
		if o.elsewhere != "" { // an earlier state of the same report
			_ = os.Remove(o.elsewhere)
		}
		o.elsewhere = file.Name()
		return true
	}
	return false
}

// writeProfile writes a profile, and its notes where the user will see them.
func (o *output) writeProfile(profile *stack.Profile, view report.Options) error {
	view.Format, view.Color, view.Width = o.format, o.color, o.width
	err := o.write(func(w io.Writer) error { return report.WriteProfile(w, profile, view) })
	if !o.isTextOnStream() && o.leavesStderrFree() { // text holds its notes
		for _, note := range profile.Notes {
			say(note)
		}
	}
	return err
}

func (o *output) isTextOnStream() bool { return o.file == nil && o.format == report.Text }

// leavesStderrFree reports whether messages may go to stderr: data that goes there must be alone.
func (o *output) leavesStderrFree() bool {
	return o.file != nil || o.stream != os.Stderr || o.format == report.Text
}

func (o *output) writeDump(dump *stack.Dump, view dumpview.Options) error {
	view.Color, view.Width = o.color, o.width
	return o.write(func(w io.Writer) error {
		if o.format == report.JSON {
			return dumpview.JSON(w, dump)
		}
		return dumpview.Text(w, dump, view)
	})
}

func buffered(w io.Writer, content func(io.Writer) error) error {
	buffer := bufio.NewWriterSize(w, 64<<10)
	if err := content(buffer); err != nil {
		return err
	}
	return buffer.Flush()
}
