package launch

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

func TestSplitAgreesWithTheShell(t *testing.T) {
	for _, line := range []string{
		`a b  c`, ` a	b `, `'a b' "c d"`, `a\ b`, `a'b'"c"`, `'' ""`, `"a\"b" 'a\'`, `"a\b" a\b`, `"a|b" \;`, "a\\\nb", `é "ü ñ"`,
	} {
		words, err := Split(line)
		want := testprog.Must(t, exec.Command("sh", "-c", "printf '<%s>' "+line))
		if got := "<" + strings.Join(words, "><") + ">"; err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", line, got, err, want)
		}
	}
}

func FuzzSplit(f *testing.F) {
	f.Add(`a 'b c' "d\"" e\ f`)
	f.Fuzz(func(t *testing.T, word string) {
		words, err := Split("'" + strings.ReplaceAll(word, "'", `'\''`) + "'")
		if err != nil || len(words) != 1 || words[0] != word {
			t.Errorf("%q quoted reads as %q, %v", word, words, err)
		}
		_, _ = Split(word)
	})
}
