package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"time"
)

const manEnding = `.SH EXIT STATUS
0, or 1 for a failure, or 2 for wrong usage.
With a launched command it is the command's own: 128+N for signal N,
125 for a failure of fpstack, 126 if it cannot be run and 127 if it is not found.
.SH ENVIRONMENT
.TP
.B NO_COLOR
If it is not empty, or TERM is dumb, colour is off by default.
.TP
.B DEBUGINFOD_URLS
The servers to fetch missing debug files from.
.TP
.B SSL_CERT_FILE
The certificate authorities to trust for them, if not the system's.
.TP
.B DEBUGINFOD_CACHE_PATH
Where those files are kept.
.SH SEE ALSO
.BR ptrace (2),
.BR proc (5),
.BR core (5),
and the manual in share/doc/fpstack.
`

// A help is the output of --help: its prose, and the indented lines under each of its headings.
type help struct {
	prose    []string
	sections map[string][]string
}

var heading = regexp.MustCompile(`^([A-Z][a-z]+):$`)

func readHelp(binary string, command ...string) (help, error) {
	text, err := run(exec.Command(binary, append(command, "--help")...))
	h := help{sections: map[string][]string{}}
	section := ""
	for line := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
		switch match := heading.FindStringSubmatch(line); {
		case match != nil:
			section = match[1]
		case section == "":
			h.prose = append(h.prose, line)
		case line == "":
			section = ""
		default:
			h.sections[section] = append(h.sections[section], strings.TrimPrefix(line, "  "))
		}
	}
	return h, err
}

// manPage is made from the binary's own help, so the two agree and the binary carries nothing for it.
func manPage(binary, version string, date time.Time) (string, error) {
	root, err := readHelp(binary)
	if err != nil {
		return "", err
	}
	var synopsis, commands strings.Builder
	for _, line := range root.sections["Commands"] {
		name, _, _ := strings.Cut(line, " ")
		h, err := readHelp(binary, name)
		if err != nil {
			return "", err
		}
		usage := h.sections["Usage"]
		synopsis.WriteString(verbatim(usage))
		fmt.Fprintf(&commands, ".SS %s\n%s.PP\n%s%s", roff(usage[0]), paragraphs(h.prose), verbatim(h.sections["Examples"]), flagList(h.sections["Flags"]))
	}
	return fmt.Sprintf(".TH FPSTACK 1 %s \"fpstack %s\"\n.nh\n.ad l\n.SH NAME\nfpstack \\- %s\n.SH SYNOPSIS\n%s.SH EXAMPLES\n%s.SH COMMANDS\n%s%s",
		date.Format(time.DateOnly), version, roff(strings.TrimSuffix(root.prose[0], ".")),
		&synopsis, verbatim(root.sections["Examples"]), &commands, manEnding), nil
}

func paragraphs(lines []string) string {
	var text strings.Builder
	for _, line := range strings.Split(strings.TrimSpace(strings.Join(lines, "\n")), "\n") {
		switch {
		case line == "":
			text.WriteString(".PP\n")
		case line[0] == ' ':
			text.WriteString(verbatim([]string{line}))
		default:
			text.WriteString(roff(line) + "\n")
		}
	}
	return text.String()
}

func verbatim(lines []string) string {
	text := ".nf\n"
	for _, line := range lines {
		text += roff(line) + "\n"
	}
	return text + ".fi\n"
}

// flagStart matches a flag's first line, as opposed to the deeply indented rest of its description.
var flagStart = regexp.MustCompile(`^ {0,4}(-.*?)  +(.*)`)

func flagList(lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		if match := flagStart.FindStringSubmatch(line); match != nil {
			fmt.Fprintf(&text, ".TP\n\\fB%s\\fR\n", roff(match[1]))
			line = match[2]
		}
		text.WriteString(roff(strings.TrimSpace(line)) + "\n")
	}
	return text.String()
}

var roffEscapes = strings.NewReplacer(`\`, `\e`, `-`, `\-`, `'`, `\(aq`, `"`, `\(dq`, `~`, `\(ti`)

// roff makes a line plain text that can be pasted into a shell.
func roff(line string) string { return `\&` + roffEscapes.Replace(line) }
