package flame

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/report/profiletest"
)

const roots = "main 72, libc.so.6+0x89000 25, [incomplete] 3"

func TestPage(t *testing.T) {
	tab := startBrowser(t)
	for name, test := range map[string]func(browser){
		"zoom": zoom, "hover": hover, "search": search, "invert": invert, "threads": threads,
		"colours": colours, "keyboard": keyboard, "resize": resize,
		"span": span, "URL": viewInURL, "back": backFromAnotherPage,
		"controls": keysAfterControls, "table": functionTable, "phone": phone, "search in zoom": searchInZoom,
	} {
		t.Run(name, func(t *testing.T) { test(tab.open(t, profiletest.Shop())) })
	}
	t.Run("waits", func(t *testing.T) {
		b := tab.open(t, profiletest.Waiting())
		b.wantRow(1, roots)
		b.screenshot("waits")
		b.eval("chooseNext(profileMenu)")
		b.wantText("empty", "No samples")
		b.press(kb.ArrowDown, kb.Enter, kb.Backspace, "i")
	})
	t.Run("difference", func(t *testing.T) { difference(t, tab) })
	for name, test := range map[string]func(*testing.T, browser){
		"text is text": textIsText, "wide letters": wideLetters, "long name": longName, "deep zoom": deepZoom,
		"thin matches": thinMatches, "activities": activities, "periods": periods,
	} {
		t.Run(name, func(t *testing.T) { test(t, tab) })
	}
	t.Run("hostile", func(t *testing.T) { hostile(tab.open(t, profiletest.Hostile())) })
	t.Run("large", func(t *testing.T) { large(tab.open(t, profiletest.Large(100_000))) })
}

func zoom(b browser) {
	b.want(`performance.getEntriesByType("resource").length`, "0")
	b.wantText("summary", "1 s of CPU time over 1 s")
	b.wantRow(1, roots)
	b.wantRow(2, "serve 50, render 12, memcpy 10, serve 25, memcpy 3")
	b.screenshot("light")
	b.click(2, 20)
	b.wantRow(1, "main 100")
	b.wantRow(4, "hash 60, parse 10")
	b.click(1, 50)
	b.wantRow(2, "serve 69, render 17, memcpy 14")
	b.clickOn("#reset")
	b.wantRow(1, roots)
}

func hover(b browser) {
	b.hover(3, 20)
	b.wantText("tooltip", "parse shop Total 500 ms 50 samples 50.00% Self 150 ms 15 samples 15.00% src/parse.cc:7 45.00% src/parse.cc:9 5.00%")
	b.screenshot("hover")
	b.hover(4, 20)
	b.wantText("tooltip", "hash shop · inlined Total 300 ms 30 samples 30.00% Self 300 ms 30 samples 30.00% src/hash.h:3 30.00%")
	b.hover(4, 90)
	b.wantText("tooltip", "")
}

func search(b browser) {
	plain := b.pixel(2, 65)
	// A stack counts once, however many of its frames match.
	for query, want := range map[string]string{"parse": "50.00% matched",
		"LIBC": "38.00% matched", "6+0x89": "25.00% matched", "(": "no match"} {
		b.search(query)
		b.wantText("matched", want)
	}
	b.press("r")
	for query, want := range map[string]string{"^(hash|render)$": "42.00% matched", "(": "invalid pattern"} {
		b.search(query)
		b.wantText("matched", want)
	}
	b.press("r")
	b.press(kb.Escape, "/memcpy", kb.Enter)
	if match, other := b.pixel(2, 65), b.pixel(2, 20); match == plain || match[3] != 255 || other[3] == 255 {
		b.t.Errorf("a match went from %v to %v, and another box to %v", plain, match, other)
	}
	b.screenshot("search")
	b.press(kb.Escape)
	b.wantText("matched", "")
}

func invert(b browser) {
	b.clickOn("#invert")
	b.wantRow(1, "memcpy 38, hash 30, parse 20, render 12")
	b.wantRow(2, "serve 25, main 10, [incomplete] 3, parse 30, serve 15, parse 5, main 12")
	b.press("i")
	b.wantRow(1, roots)
}

func threads(b browser) {
	b.wantText("thread", "All 3 threads shop (tid 81) · 60.0% worker (tid 83) · 28.0% helper (tid 90) · 12.0%")
	b.press("tt")
	b.wantRow(1, "libc.so.6+0x89000 89, [incomplete] 11")
}

func colours(b browser) {
	b.wantText("legend", "shop libc.so.6 page.py")
	warm := func(c [4]int) bool { return c[0] > c[2] }
	if !warm(b.pixel(2, 20)) || warm(b.pixel(2, 65)) {
		b.t.Error("by module, shop should be warm and libc cold")
	}
	b.press("c")
	b.wantText("legend", "native python")
	light := b.pixel(2, 65)
	if !warm(light) || warm(b.pixel(2, 55)) {
		b.t.Error("by language, native code should be warm and Python cold")
	}
	b.press("d")
	b.want("getComputedStyle(document.body).backgroundColor", "rgb(21, 23, 28)")
	if dark := b.pixel(2, 65); dark[1] >= light[1] {
		b.t.Errorf("a box is %v in the light and %v in the dark", light, dark)
	}
	b.screenshot("dark")
}

func keyboard(b browser) {
	b.press(kb.ArrowDown, kb.ArrowDown, kb.ArrowDown, kb.ArrowRight)
	b.wantText("tooltip", "render page.py · python Total 120 ms 12 samples 12.00% Self 120 ms 12 samples 12.00% /srv/page.py:21 12.00%")
	b.press(kb.ArrowDown, kb.Enter)
	b.wantRow(2, "render 100")
	b.press(kb.Backspace)
	b.wantRow(2, "serve 69, render 17, memcpy 14")
	b.press(kb.Escape)
	b.wantRow(1, roots)
}

func resize(b browser) {
	b.resize(420, 600)
	b.want("canvas.width < 420 && document.body.scrollWidth <= 420", "true")
	b.wantRow(1, roots)
	b.screenshot("narrow")
}

func difference(t *testing.T, tab browser) {
	p := profiletest.Shop()
	for _, s := range profiletest.Shop().Samples {
		s.Values[0] *= -1
		p.Samples = append(p.Samples, s)
	}
	p.Samples[0].Values[0], p.Samples[4].Values[0] = 55, 0
	b := tab.open(t, p)
	b.hover(4, 20)
	b.wantText("tooltip", "hash shop · inlined Base 300 ms 30 samples 30.00% Now 550 ms 55 samples 55.00% Change +250 ms +25 samples +25.00% src/hash.h:3 55.00%")
	if grew, gone := b.pixel(4, 20), b.pixel(1, 90); grew[0] <= grew[2] || gone[0] >= gone[2] {
		t.Errorf("what grew is %v, and what is gone %v", grew, gone)
	}
	b.screenshot("difference")
	b.search("hash")
	b.wantText("matched", "30.00% → 55.00% matched")
	// When the totals differ, a share is still of the base's, as in the boxes.
	p.Samples[0].Values[0] = 130
	b = tab.open(t, p)
	b.search("hash")
	b.wantText("matched", "30.00% → 130.00% matched")
	b.choose("thread", 1)
	b.wantText("summary", "1.6 s of CPU time in shop, +166.7% from the base's 600 ms")
}

func hostile(b browser) {
	texts := profiletest.HostileTexts()
	for _, text := range texts {
		b.want(fmt.Sprintf(`point(graph.rows[2].find((b) => b.func.name === %q)); tooltip.firstChild.textContent`, printable.Text(text)), printable.Text(text))
	}
	b.want(`[window.hacked, document.images.length, document.scripts.length, byId("notes").children.length]`, fmt.Sprint(",0,2,", len(texts)))
}

// large checks the cause of smoothness: the boxes that are made follow the screen, and not the profile.
func large(b browser) {
	b.want("shownProfile().stacks.length", "100000")
	made, _ := strconv.Atoi(b.eval(`{ const count = (box) => (box.children ?? []).reduce((n, c) => n + count(c), 1); count(graph.tree.root) }`))
	if made < 1000 || made > 30_000 {
		b.t.Errorf("%d boxes were made", made)
	}
	b.press("r")
	b.search("^function_0$")
	b.wantText("matched", "100.00% matched")
	b.press(kb.Escape)
	b.screenshot("large")
}

// BenchmarkPage gives the CPU time that the page's thread takes at 100,000 distinct stacks, drawing included.
func BenchmarkPage(b *testing.B) {
	tab := startBrowser(b).open(b, profiletest.Large(100_000))
	for _, action := range [][2]string{
		{"load", `new Profile(JSON.parse(byId("data").textContent).profiles[0]); show(view, true)`},
		{"zoom", "zoom(graph.focus.row ? graph.tree.root : graph.rows[3][0])"},
		{"hover", "point(graph.rows[current?.row === 1 ? 2 : 1][0])"},
		{"scroll", "graph.draw()"},
		{"search", `update({ search: view.search === "function_49" ? "function_48" : "function_49" }, true)`},
		{"invert", "actions.invert()"},
		{"span", `selectSpan([view.span === "1-500" ? 2 : 1, 500])`},
		{"table", "functionTable = undefined; update({ table: true }, true)"},
	} {
		b.Run(action[0], func(b *testing.B) {
			tab.eval("actions.reset()")
			start := tab.cpuSeconds()
			for b.Loop() {
				// Reading a pixel makes the canvas finish its drawing.
				tab.eval(action[1] + `; canvas.getContext("2d").getImageData(0, 0, 1, 1)`)
			}
			b.ReportMetric((tab.cpuSeconds()-start)*1e9/float64(b.N), "ns/op")
		})
	}
}
