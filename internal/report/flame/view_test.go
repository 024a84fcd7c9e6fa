package flame

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/fpstack/fpstack/internal/report/folded"
	"github.com/fpstack/fpstack/internal/report/profiletest"
	"github.com/fpstack/fpstack/internal/stack"
)

func (b browser) openFolded(t *testing.T, text string) browser {
	p, err := folded.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return b.open(t, p)
}

// drawnOnStrip says for some percentages along the time whether anything stands on a track's baseline there.
func (b browser) drawnOnStrip(baseline int, percents string) string {
	return b.eval(fmt.Sprintf(`[%s].map((percent) => strip.canvas.getContext("2d").getImageData(
		strip.left + (strip.canvas.width - strip.left) * percent / 100, %d - 4, 1, 1).data[3] > 0)`, percents, baseline))
}

func span(b browser) {
	// The whole's track is 30 pixels high, and then come shop's, worker's and helper's, of 15.
	for baseline, want := range map[int]string{30: "true,true,true", 45: "true,false,false", 60: "false,true,false", 75: "false,false,true"} {
		if got := b.drawnOnStrip(baseline, "20, 70, 95"); got != want {
			b.t.Errorf("the track down to %d has %s, want %s", baseline, got, want)
		}
	}
	b.drag(70, 50)
	b.wantText("summary", "200 ms of CPU time from 0.5 s to 0.7 s, 20.0% of all")
	b.wantRow(1, "libc.so.6+0x89000 50, main 50")
	b.wantText("thread", "All 3 threads shop (tid 81) · 50.0% worker (tid 83) · 50.0% helper (tid 90) · 0.0%")
	b.search("serve")
	b.wantText("matched", "50.00% matched")
	b.screenshot("span")
	b.do(chromedp.MouseClickXY(b.onStrip(-5, 52)))
	b.wantText("summary", "100 ms of CPU time in worker (tid 83) from 0.5 s to 0.7 s, 10.0% of all")
	b.do(chromedp.MouseClickXY(b.onStrip(10, 10)))
	b.wantText("summary", "280 ms of CPU time in worker (tid 83), 28.0% of all")
}

func viewInURL(b browser) {
	const shown = `[threadMenu.selectedOptions[0].text, byId("invert").ariaPressed, searchField.value, byId("matched").value,
		byId("selection").hidden, graph.focus.func.name, graph.focus.value].join("|")`
	const first, chosen = "All 3 threads|false|||true|all|100", "shop (tid 81) · 80.0%|true|a&#1|no match|false|parse|20"
	b.drag(20, 70)
	b.choose("thread", 1)
	b.press("i")
	b.click(1, 10)
	b.search("a&#1")
	b.want(shown, chosen)
	link := b.eval("location.href")
	b.load(chromedp.Reload())
	b.want(shown, chosen)
	for range 5 {
		b.back()
	}
	b.want(shown, first)
	b.do(chromedp.Navigate("about:blank"))
	b.load(chromedp.Navigate(link))
	b.want(shown, chosen)
	b.eval(`new Promise((done) => { addEventListener("hashchange", done, { once: true }); location.hash = "profile=7&thread=x&zoom=99.1e9&span=5-1&sort=?&chosen=.5&table=true" })`)
	b.want(shown, first)
}

// backFromAnotherPage meets the browser's own memory of what the menus held.
func backFromAnotherPage(b browser) {
	b.choose("thread", 2)
	b.do(chromedp.Navigate("about:blank"))
	b.load(chromedp.NavigateBack())
	b.want("threadMenu.selectedOptions[0].text", "worker (tid 83) · 28.0%")
	b.wantRow(1, "libc.so.6+0x89000 89, [incomplete] 11")
}

func keysAfterControls(b browser) {
	b.choose("thread", 1)
	b.clickOn("#invert")
	b.press(kb.ArrowDown, kb.ArrowDown, kb.Enter)
	b.wantRow(1, "hash 100")
	b.choose("thread", 2)
	b.press("/")
	b.want("document.activeElement.id", "search")
	b.press(kb.Escape)
	b.choose("color", 1)
	b.press(kb.Escape)
	b.wantRow(1, roots)
	b.want(`[threadMenu.selectedIndex, byId("invert").ariaPressed, byId("reset").disabled]`, "0,false,true")
	// Whoever has no mouse reaches a button by Tab, and presses it with Enter.
	b.press(kb.Tab)
	b.eval(`byId("invert").focus()`)
	b.press(kb.Enter)
	b.want(`[view.invert, document.activeElement.id]`, "true,invert")
}

func functionTable(b browser) {
	const names = `[...byId("ranking").querySelectorAll("td.name")].map((cell) => cell.innerText).slice(0, 3)`
	b.press("f")
	b.want(names, "memcpy,hash,parse")
	b.want(`byId("ranking").querySelectorAll("tbody tr")[2].innerText.replace(/\s+/g, " ")`, "20.00% 200 ms 50.00% 500 ms parse shop")
	b.clickOn(".sort-total")
	b.want(names, "serve,main,parse")
	b.clickOn("#ranking tbody tr:nth-child(3)")
	b.wantText("neighbours", "parse Callers 50.00% 500 ms serve shop 5.00% 50 ms parse shop Callees 30.00% 300 ms hash shop 5.00% 50 ms parse shop")
	b.screenshot("table")
	b.clickOn(".sort-name")
	b.clickOn(".sort-name")
	b.want(names, "serve,render,parse")
	b.drag(90, 99)
	b.want(names, "render,main")
	b.press(kb.Escape, "f")
	b.eval("nextFrame().then(nextFrame)")
	b.wantRow(1, roots)
}

func phone(b browser) {
	b.resize(667, 375, chromedp.EmulateTouch)
	b.want("canvas.clientHeight > 200 && document.body.scrollWidth <= 667", "true")
	b.tap(b.at(2, 20))
	b.want("[tooltip.hidden, tooltip.firstChild.textContent, graph.focus.row]", "false,serve,0")
	b.screenshot("phone")
	b.tap(b.at(2, 20))
	b.wantRow(2, "serve 100")
}

func searchInZoom(b browser) {
	b.click(1, 20)
	b.search("memcpy")
	b.wantText("matched", "13.89% of the zoom, 38.00% of all")
}

func textIsText(t *testing.T, tab browser) {
	b := tab.openFolded(t, "main;wait;[sleeping in read] 34\nmain;operator* 1\nmain;operator+ 5\nmain;"+strings.Repeat("long", 15)+" name 60\n")
	for query, want := range map[string]string{"[sleeping in read]": "34.00% matched", "operator*": "1.00% matched", `(\w+ ?)+::push$`: "no match"} {
		b.search(query)
		b.wantText("matched", want)
	}
	b.press("r")
	b.search(`(\w+ ?)+::push$`)
	b.wantText("matched", "pattern too slow")
	b.search("operator.")
	b.wantText("matched", "6.00% matched")
}

func wideLetters(t *testing.T, tab browser) {
	var text string
	for i, letters := range []int{8, 16, 24, 28, 30, 40} {
		text += fmt.Sprintf("%s%s %d\n", strings.Repeat("main;", i), strings.Repeat("処理", letters/2), 5)
	}
	b := tab.openFolded(t, text+strings.Repeat("請求書", 10)+" 30\n"+strings.Repeat("集計", 16)+" 40\n")
	// A font that lacks a letter draws the same box for each.
	b.want(`new Set([..."請求"].map((letter) => { const c = document.createElement("canvas"); c.getContext("2d").fillText(letter, 0, 20); return c.toDataURL() })).size`, "2")
	b.want(`{
		const pen = canvas.getContext("2d"), drawn = [];
		pen.fillText = (text, x, y) => drawn.push({ text, y, left: x, right: x + pen.measureText(text).width });
		graph.draw();
		delete pen.fillText;
		graph.draw();
		const overlaps = drawn.filter((a, i) => drawn[i + 1]?.y === a.y && a.right > drawn[i + 1].left);
		[overlaps.map(({ text }) => text).join(" "), drawn.some(({ text }) => text === "40.0%")]
	}`, ",true")
	b.screenshot("wide")
}

func longName(t *testing.T, tab browser) {
	full := "shop::Table<" + strings.Repeat("std::basic_string<char, std::char_traits<char>>, ", 30) + "int>::insert(int)"
	p := profiletest.Shop()
	p.Samples[0].Stack[0].Frames[0].Function, p.Samples[0].Stack[0].Frames[0].Short = full, "shop::Table::insert"
	p.Samples[6].Stack[0].Frames[0].Function = full // as another tool gives it
	b := tab.open(t, p)
	b.hover(4, 20)
	b.want("[tooltip.firstChild.textContent, tooltip.offsetHeight < 200]", "shop::Table::insert,true")
	b.screenshot("long")
	b.hover(2, 55)
	b.want("tooltip.firstChild.textContent", "shop::Table<…>::insert(…)")
}

func deepZoom(t *testing.T, tab browser) {
	var path string
	for i := range 200 {
		path += fmt.Sprintf("f%d;", i)
	}
	b := tab.openFolded(t, path+"leaf 1\nother 1\n")
	b.eval("scroller.scrollTop = 100 * ROW; nextFrame()")
	b.click(115, 20)
	const inView = "[graph.focus.func.name, Math.round(graph.focus.row - scroller.scrollTop / ROW)]"
	b.want(inView, "f114,2")
	b.load(chromedp.Reload())
	b.want(inView, "f114,2")
}

func thinMatches(t *testing.T, tab browser) {
	b := tab.openFolded(t, "main;big 100000\nmain;a;needle_one 3\nmain;a;rest 7\nmain;b;needle_two;needle_three 1\n")
	b.search("needle")
	for i, want := range []string{"one", "two", "three", "one", "three", "two", "one"} {
		if i < 4 {
			b.press("n")
		} else {
			b.clickOn("#previous")
		}
		b.want("[tooltip.firstChild.textContent, cursor.offsetWidth >= 59, graph.rows[current.row].includes(current)]", "needle_"+want+",true,true")
	}
}

func activities(t *testing.T, tab browser) {
	p := profiletest.Shop()
	p.Mode = "wall"
	p.Samples[4].State, p.Samples[3].State, p.Samples[2].State = "sleeping in read", "sleeping in futex", stack.Runnable
	p.Incidents = []stack.Incident{{Time: p.Start.Add(600 * time.Millisecond), Length: 250 * time.Millisecond, Kind: "stall", Summary: "worker in read"}}
	b := tab.open(t, p)
	b.wantText("activities", "running 600 ms (60.0%) waiting for a CPU 50 ms (5.0%) locks and conditions 100 ms (10.0%) I/O 250 ms (25.0%)")
	if running, waiting := b.pixel(1, 20), b.pixel(1, 80); running[0] <= running[2] || waiting[0] >= waiting[2] {
		t.Errorf("running is %v, and waiting %v", running, waiting)
	}
	b.hover(2, 65)
	b.wantText("tooltip", "memcpy libc.so.6 Total 100 ms 10 samples 10.00% Self 100 ms 10 samples 10.00% locks and conditions 100 ms 10 samples 10.00%")
	b.screenshot("activities")
	b.clickOn("#incidents button")
	b.wantText("activities", "I/O 250 ms (100.0%)")
	b.want(`byId("incidents").firstChild.title.endsWith("for 250 ms: stall: worker in read")`, "true")
}

// periods has samples that were summed over whole minutes, and a metric of bytes.
func periods(t *testing.T, tab browser) {
	p := profiletest.Shop()
	p.Mode, p.Period, p.Duration, p.Metrics[0] = "", 0, 1000*time.Second, stack.Metric{Name: "space", Unit: "bytes"}
	p.Samples = []stack.Sample{p.Samples[0], p.Samples[3]}
	p.Samples[0].Values[0], p.Samples[1].Values[0] = 5<<20, 1<<20
	p.Timeline = []stack.Tick{{At: 500 * time.Second, Length: 500 * time.Second, Weight: 5 << 20}, {At: 1000 * time.Second, Length: 500 * time.Second, Sample: 1, Weight: 1 << 20}}
	b := tab.open(t, p)
	b.eval("selectSpan([400, 1000])")
	b.want("graph.rows[2].map((box) => Math.round(box.value / 1024))", "1024,1024")
	b.hover(1, 50)
	b.want("tooltip.innerText.includes('2 MiB')", "true")
	b.screenshot("periods")
}
