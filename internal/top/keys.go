package top

import (
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/fpstack/fpstack/internal/stack"
)

// A key is a character, or the name of a key that has none.
type key string

// splitKeys decodes what one read from a terminal gave. It drops the sequences that it does not know.
func splitKeys(input string) (keys []key) {
	for input != "" {
		r, size := utf8.DecodeRuneInString(input)
		k := key(input[:size])
		switch {
		case strings.HasPrefix(input, "\x1b["), strings.HasPrefix(input, "\x1bO"):
			final := strings.IndexFunc(input[2:], func(r rune) bool { return r >= '@' })
			if final < 0 {
				return keys
			}
			size = final + 3
			k = sequenceKey(input[2:size])
		case r == '\x1b':
			k = "escape"
		case r == '\r', r == '\n':
			k = "enter"
		case r == '\t':
			k = "tab"
		case r == '\b', r == '\x7f':
			k = "backspace"
		case r == utf8.RuneError || !unicode.IsGraphic(r):
			k = ""
		}
		input = input[size:]
		if k != "" {
			keys = append(keys, k)
		}
	}
	return keys
}

func sequenceKey(sequence string) key {
	return map[string]key{
		"A": "up", "B": "down", "C": "right", "D": "left", "Z": "tab", "5~": "page up", "6~": "page down",
		"H": "home", "1~": "home", "F": "end", "4~": "end",
	}[sequence]
}

// press acts on a key, and reports whether it asks to quit. A page is so many rows.
func (v *view) press(k key, page int) (quit bool) {
	if v.typing && v.edit(k) {
		return false
	}
	switch k {
	case "q":
		return true
	case "escape", "backspace":
		v.back()
	case "enter":
		v.open()
	case " ", "p":
		v.paused = !v.paused
		v.catchUp()
	case "a":
		v.sinceStart = !v.sinceStart
		v.catchUp()
	default:
		if v.callersOf == nil {
			v.navigate(k, page)
		}
	}
	return false
}

// navigate takes the keys that act on the lists.
func (v *view) navigate(k key, page int) {
	moves := map[key]int{"up": -1, "k": -1, "down": 1, "j": 1, "page up": -page, "page down": page, "home": math.MinInt32, "end": math.MaxInt32 / 2}
	shifts := map[key]int{"left": -1, "right": 1, "s": 1}
	switch {
	case moves[k] != 0:
		v.active.move(moves[k])
	case shifts[k] != 0:
		v.active.shiftSort(shifts[k])
		v.rank()
	case k == "/":
		v.typing, v.active = true, &v.functions
	case k == "tab" && v.active == &v.functions:
		v.active = &v.threads
	case k == "tab":
		v.active = &v.functions
	}
}

// edit reports whether the key was for the filter.
func (v *view) edit(k key) bool {
	switch {
	case k == "enter":
		v.typing = false
	case k == "escape":
		v.typing, v.query = false, ""
	case k == "backspace":
		_, size := utf8.DecodeLastRuneInString(v.query)
		v.query = v.query[:len(v.query)-size]
	case utf8.RuneCountInString(string(k)) == 1:
		v.query += string(k)
	default:
		return false
	}
	v.rank()
	return true
}

func (v *view) open() {
	if v.callersOf != nil {
		v.back()
		return
	}
	v.active.move(0)
	switch id := v.active.current().(type) {
	case functionID:
		v.callersOf = &id
	case stack.Task:
		v.thread, v.active, v.functions.followed = &id, &v.functions, nil
		v.rank()
	}
}

// back undoes the narrowest choice.
func (v *view) back() {
	switch {
	case v.callersOf != nil:
		v.callersOf = nil
	case v.query != "":
		v.query = ""
	default:
		v.thread = nil
	}
	v.rank()
}
