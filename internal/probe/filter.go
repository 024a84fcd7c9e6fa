package probe

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Filter is comparisons joined by && and ||, of which && binds tighter.
type Filter struct{ anyOf [][]comparison }

type comparison struct {
	name, operator, text string
	number               Value // Unreadable if text is no number
}

// Who is the thread of a hit, which a filter can ask about as pid, tid, comm and thread.
type Who struct {
	PID, TID        int
	Command, Thread string
}

func (w *Who) value(name string) (Value, bool) {
	switch name {
	case "pid":
		return Value{Format: Unsigned, Bits: uint64(w.PID)}, true
	case "tid":
		return Value{Format: Unsigned, Bits: uint64(w.TID)}, true
	case "comm":
		return Value{Format: Text, Text: w.Command}, true
	case "thread":
		return Value{Format: Text, Text: w.Thread}, true
	}
	return Value{Format: Unreadable}, false
}

// parseFilter reads a filter such as `size > 4096 && comm == "make"`.
func parseFilter(text string) (*Filter, error) {
	if len(text) > longestSpec {
		return nil, fmt.Errorf("a filter is longer than %d bytes", longestSpec)
	}
	f := &Filter{anyOf: make([][]comparison, 1)}
	for rest := text; ; rest = rest[2:] {
		c, after, ok := cutComparison(strings.TrimSpace(rest))
		rest = strings.TrimSpace(after)
		if !ok || rest != "" && !strings.HasPrefix(rest, "&&") && !strings.HasPrefix(rest, "||") {
			return nil, fmt.Errorf("%q is not a filter; write NAME OP VALUE with one of == != < <= > >= & ~, and join several by && or ||", strings.TrimSpace(text))
		}
		last := &f.anyOf[len(f.anyOf)-1]
		*last = append(*last, c)
		if rest == "" {
			return f, nil
		}
		if rest[0] == '|' {
			f.anyOf = append(f.anyOf, nil)
		}
	}
}

func cutComparison(text string) (c comparison, rest string, ok bool) {
	c.name = text[:nameLength(text)]
	rest = strings.TrimSpace(text[len(c.name):])
	operators := []string{"==", "!=", "<=", ">=", "<", ">", "&", "~"}
	i := slices.IndexFunc(operators, func(op string) bool { return strings.HasPrefix(rest, op) })
	if i < 0 || !isName(c.name) {
		return c, "", false
	}
	c.operator, c.number.Format = operators[i], Unreadable
	rest = strings.TrimSpace(rest[len(c.operator):])
	if quoted, err := strconv.QuotedPrefix(rest); err == nil {
		c.text, err = strconv.Unquote(quoted)
		return c, rest[len(quoted):], err == nil
	}
	c.text = rest[:strings.IndexAny(rest+" ", " &|")]
	if n, err := strconv.ParseUint(c.text, 0, 64); err == nil {
		c.number = Value{Format: Unsigned, Bits: n}
	} else if n, err := strconv.ParseInt(c.text, 0, 64); err == nil {
		c.number = Value{Format: Signed, Bits: uint64(n)}
	} else if d, err := time.ParseDuration(c.text); err == nil {
		c.number = Value{Format: Signed, Bits: uint64(d)}
	}
	return c, rest[len(c.text):], c.text != "" && c.text[0] != '"'
}

// restrict makes the probe count only the hits that pass a filter. It fails, and
// changes nothing, if the filter asks what the probe's hits cannot answer.
func (p *Probe) restrict(f *Filter) (err error) {
	args, filtersReturns := p.args, false
	defer func() {
		if err != nil {
			p.args = args
		}
	}()
	for _, c := range slices.Concat(f.anyOf...) {
		p.Want(c.name)
		if i := slices.IndexFunc(p.args, func(a arg) bool { return a.name == c.name }); i >= 0 {
			filtersReturns = filtersReturns || p.args[i].atReturn()
		}
		has, text := p.Has(c.name)
		if !has {
			value, ok := new(Who).value(c.name)
			has, text = ok, value.Format == Text
		}
		switch {
		case !has:
			return fmt.Errorf("the filter asks for %s, which is no argument; name it as in '%s %[1]s=arg1:u64'", c.name, p.Where)
		case text && !slices.Contains([]string{"==", "!=", "~"}, c.operator):
			return fmt.Errorf("%s is text, which takes only ==, != and ~", c.name)
		case !text && (c.operator == "~" || c.number.Format == Unreadable):
			return fmt.Errorf("%s is a number, so it cannot be compared with the text %q", c.name, c.text)
		}
	}
	p.filters, p.filtersReturns = append(p.filters, f), p.filtersReturns || filtersReturns
	return nil
}

// Passes reports whether a hit passes the probe's filters. An unreadable value fails every comparison.
func (p *Probe) Passes(who *Who, values []Value) bool {
	fails := func(c comparison) bool {
		if i := slices.IndexFunc(values, func(v Value) bool { return v.Name == c.name }); i >= 0 {
			return !c.holds(values[i])
		}
		value, _ := who.value(c.name)
		return !c.holds(value)
	}
	for _, f := range p.filters {
		if !slices.ContainsFunc(f.anyOf, func(allOf []comparison) bool { return !slices.ContainsFunc(allOf, fails) }) {
			return false
		}
	}
	return true
}

func (c *comparison) holds(v Value) bool {
	var order int
	negative := func(v Value) bool { return v.Format == Signed && int64(v.Bits) < 0 }
	switch {
	case v.Format == Unreadable:
		return false
	case c.operator == "~":
		return glob(c.text, v.Text)
	case c.operator == "&":
		return v.Bits&c.number.Bits != 0
	case v.Format == Text:
		order = strings.Compare(v.Text, c.text)
	case v.Format == Float:
		order = cmp.Compare(math.Float64frombits(v.Bits), float64(int64(c.number.Bits)))
	case negative(v) == negative(c.number):
		order = cmp.Compare(v.Bits, c.number.Bits)
	case negative(v):
		order = -1
	default:
		order = 1
	}
	if c.operator == "!=" {
		return order != 0
	}
	return strings.IndexByte(c.operator, "<=>"[order+1]) >= 0
}

// glob matches text against a pattern in which * is any bytes and ? is any one.
func glob(pattern, text string) bool {
	p, t, star, retry := 0, 0, -1, 0
	for t < len(text) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, retry, p = p, t, p+1
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == text[t]):
			p, t = p+1, t+1
		case star >= 0:
			retry++
			p, t = star+1, retry
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}
