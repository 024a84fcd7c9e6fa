package main

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/fpstack/fpstack/internal/report"
)

// withHint adds to an error what the user may have meant; a hint may be empty.
func withHint(err error, hint string) error {
	if hint == "" {
		return err
	}
	return fmt.Errorf("%w; %s", err, hint)
}

func flagError(cmd *cobra.Command, err error) error {
	if number, ok := errors.AsType[*strconv.NumError](err); ok {
		err = errors.New(strings.Replace(err.Error(), number.Error(), "use a number", 1))
	}
	// The flag may be a program's own, as in "fpstack ls -l".
	if before := cmd.Flags().Args(); slices.Contains([]string{"dump", "record", "top"}, cmd.Name()) && launchHint(cmd, before) != "" {
		return usagef("%w; %s ...", err, launchHint(cmd, before))
	}
	return usagef("%w; see %s --help", err, cmd.CommandPath())
}

func notAPID(cmd *cobra.Command, word string) error {
	return withHint(usagef("%q is not a PID", word), nameHint(cmd, word))
}

// notASource explains the word that made the arguments of a dump wrong. It may be any command, mistyped.
func notASource(cmd *cobra.Command, word string, args []string) error {
	err := usagef("%q is not a command, a PID, a file or the name of a process", word)
	near, launch := cmd.Root().SuggestionsFor(word), launchHint(cmd, args)
	if slices.Contains(near, word) {
		return usagef("the command comes first: fpstack %s ...", word)
	}
	if len(near) > 0 && launch == "" {
		err = withHint(err, "the nearest command is "+near[0])
	}
	return withHint(withHint(err, nameHint(cmd, word)), launch)
}

func nameHint(cmd *cobra.Command, word string) string {
	if !unicode.IsLetter(rune(word[0])) || strings.Contains(word, "/") {
		return ""
	}
	return fmt.Sprintf("for the processes that match it: %s --name %s", cmd.CommandPath(), word)
}

// launchHint is empty unless the words begin with a program.
func launchHint(cmd *cobra.Command, words []string) string {
	if len(words) == 0 {
		return ""
	}
	if _, err := exec.LookPath(words[0]); err != nil {
		return ""
	}
	launcher := cmd.CommandPath()
	if cmd.Flags().Lookup("command") == nil {
		launcher = "fpstack record"
	}
	return fmt.Sprintf("to launch it: %s -- %s", launcher, strings.Join(words, " "))
}

func notACoreHint(cmd *cobra.Command, path string) string {
	if format, _ := report.ChooseFormat("", path); format == report.Pprof || format == report.Folded {
		return "for a saved profile: fpstack report " + path
	}
	return launchHint(cmd, []string{path})
}
