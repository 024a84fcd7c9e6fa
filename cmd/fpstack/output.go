package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/fpstack/fpstack/internal/report"
)

// outputFlags say where a report goes, and in which format.
type outputFlags struct {
	path, format string
	color        choice
}

// register adds the flags; formats lists the ones that the command can write.
func (f *outputFlags) register(flags *pflag.FlagSet, formats string) {
	flags.StringVarP(&f.path, "output", "o", "", "write to `FILE`, whose ending gives the format")
	flags.StringVar(&f.format, "format", "", "the `FORMAT`: "+formats)
	f.color.register(flags, "color", "auto follows the terminal and NO_COLOR", "auto", "always", "never")
}

// An output is ready to take one report.
type output struct {
	format report.Format
	color  bool
	width  int // of the terminal; zero if it is none

	file   *report.File // nil without -o
	stream *os.File
}

// open fails now if the report could not be written later. Without -o it goes to stream.
func (f *outputFlags) open(stream *os.File) (*output, error) {
	format, err := report.ChooseFormat(f.format, f.path)
	if err != nil {
		return nil, &exit{misuse, err}
	}
	o := &output{format: format, stream: stream, color: f.color.String() == "always"}
	if f.path != "" {
		o.file, err = report.Create(f.path)
		return o, err
	}
	if width, _, err := term.GetSize(int(stream.Fd())); err == nil {
		if format.Binary() {
			return nil, usagef("%s is not for a terminal; give -o FILE", format)
		}
		o.width = width
		o.color = o.color || f.color.String() == "auto" && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	return o, nil
}

// openPlain is open for a command that writes only text and JSON.
func (f *outputFlags) openPlain(stream *os.File) (*output, error) {
	if format, err := report.ChooseFormat(f.format, f.path); err != nil || format != report.Text && format != report.JSON {
		return nil, usagef("this is written as text or json; the other formats are for profiles, as from fpstack record")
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
	if err := buffered(o.file, content); err != nil {
		return err
	}
	return o.file.Commit()
}

func buffered(w io.Writer, content func(io.Writer) error) error {
	buffer := bufio.NewWriterSize(w, 64<<10)
	if err := content(buffer); err != nil {
		return err
	}
	return buffer.Flush()
}
