package flame

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

var screenshots = flag.String("screenshots", "", "save pictures of the page in this directory")

// A browser is one tab of headless Chromium.
type browser struct {
	t   testing.TB
	ctx context.Context
}

func startBrowser(t testing.TB) browser {
	testprog.Slow(t)
	// chromedp turns the sandbox off by itself, and only for root.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testprog.Need(t, "chromium", "chromium-browser", "google-chrome")),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"), chromedp.WSURLReadTimeout(2*time.Minute))
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := browser{t, ctx}
	b.do(chromedp.EmulateViewport(1280, 600))
	return b
}

// open shows p from a file, and fails the test at its end if a script has thrown since.
func (b browser) open(t testing.TB, p *stack.Profile) browser {
	b.t = t
	var page bytes.Buffer
	if err := HTML(&page, p, Options{}); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "flame.html")
	if err := os.WriteFile(path, page.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	b.load(chromedp.Navigate("file://" + path))
	t.Cleanup(func() { b.want("thrown", "") })
	return b
}

// load goes to a new document, and waits until it is drawn.
func (b browser) load(navigation chromedp.Action[chromedp.Void]) {
	b.do(navigation)
	b.eval(`window.thrown = ""; onerror = (message) => thrown += message; onunhandledrejection = (event) => thrown += event.reason;
		nextFrame = () => new Promise(requestAnimationFrame); nextFrame().then(nextFrame)`)
}

// resize sets the window's size until the test ends.
func (b browser) resize(width, height int64, options ...chromedp.EmulateViewportOption) {
	b.do(chromedp.EmulateViewport(width, height, options...))
	b.t.Cleanup(func() { b.do(chromedp.EmulateViewport(1280, 600)) })
	b.eval("nextFrame().then(nextFrame)")
}

// search types a query, and waits for its result.
func (b browser) search(query string) {
	b.t.Helper()
	b.press("/", query, kb.Enter)
	b.eval(`(async () => { while (searchStatus === "searching…") await nextFrame() })()`)
}

func (b browser) back() {
	b.eval(`new Promise((done) => { addEventListener("popstate", done, { once: true }); history.back() })`)
}

// choose picks from a menu, which gets the focus as it does under the mouse.
func (b browser) choose(id string, index int) {
	b.eval(fmt.Sprintf(`{ const menu = byId(%q); menu.dispatchEvent(new PointerEvent("pointerdown", { bubbles: true })); menu.focus();
		menu.selectedIndex = %d; menu.dispatchEvent(new Event("change")) }`, id, index))
}

// onStrip returns the point of the window that is so many percent along the time, and so many pixels down the tracks.
func (b browser) onStrip(percent, down float64) (x, y float64) {
	return b.point(fmt.Sprintf(`{ const r = byId("overlay").getBoundingClientRect();
		[r.left + r.width * %g, byId("tracks").getBoundingClientRect().top + %g] }`, percent/100, down))
}

func (b browser) drag(fromPercent, toPercent float64) {
	from, y := b.onStrip(fromPercent, 10)
	to, _ := b.onStrip(toPercent, 10)
	left := chromedp.Button("left")
	b.do(chromedp.MouseEvent("mousePressed", from, y, left), chromedp.MouseEvent("mouseMoved", to, y, left), chromedp.MouseEvent("mouseReleased", to, y, left))
}

// tap touches the screen, and waits for the click that follows.
func (b browser) tap(x, y float64) {
	b.eval(`window.clicked = new Promise((done) => addEventListener("click", done, { once: true })); 0`)
	for _, touch := range []input.DispatchTouchEventParams{
		{Type: "touchStart", TouchPoints: []*input.TouchPoint{{X: x, Y: y}}}, {Type: "touchEnd", TouchPoints: []*input.TouchPoint{}},
	} {
		if _, err := chromedp.Call(b.ctx, input.DispatchTouchEvent, touch); err != nil {
			b.t.Fatal(err)
		}
	}
	b.eval("clicked")
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// eval runs a script, waits if it gives a promise, and returns its value as text.
func (b browser) eval(script string) string {
	b.t.Helper()
	wrapped := fmt.Sprintf("Promise.resolve((0, eval)(%q)).then(String)", script)
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](wrapped, chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatalf("%s: %v", script, err)
	}
	return value
}

func (b browser) want(script, want string) {
	b.t.Helper()
	if got := b.eval(script); got != want {
		b.t.Errorf("%s\n got %q\nwant %q", script, got, want)
	}
}

// wantText checks the visible text of an element, with its white space made single.
func (b browser) wantText(id, want string) {
	b.t.Helper()
	b.want(fmt.Sprintf(`byId(%q).hidden ? "" : byId(%[1]q).innerText.trim().replace(/\s+/g, " ")`, id), want)
}

// wantRow checks the boxes of a row, each with its percentage of the width.
func (b browser) wantRow(row int, want string) {
	b.t.Helper()
	b.want(fmt.Sprintf(`graph.rows[%d].map((b) => b.func.name + " " + Math.round(100 * b.width / canvas.clientWidth)).join(", ")`, row), want)
}

// press sends each key with its text in one event, as a keyboard does, so that the page can keep it from being typed.
func (b browser) press(keys ...string) {
	b.t.Helper()
	for _, r := range strings.Join(keys, "") {
		down := input.DispatchKeyEventParams{Type: kb.KeyDown, Key: kb.Keys[r].Key, Text: kb.Keys[r].Text, WindowsVirtualKeyCode: kb.Keys[r].Windows}
		if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, down); err != nil {
			b.t.Fatal(err)
		}
	}
}

// at returns the point of the window that is so many percent along a row.
func (b browser) at(row int, percent float64) (x, y float64) {
	b.t.Helper()
	return b.point(fmt.Sprintf(`{ const r = canvas.getBoundingClientRect(); [r.left + r.width * %g, r.top + %d.5 * ROW - scroller.scrollTop] }`, percent/100, row))
}

func (b browser) point(script string) (x, y float64) {
	b.t.Helper()
	if _, err := fmt.Sscanf(b.eval(script), "%g,%g", &x, &y); err != nil {
		b.t.Fatal(err)
	}
	return x, y
}

func (b browser) hover(row int, percent float64) {
	x, y := b.at(row, percent)
	b.do(chromedp.MouseEvent("mouseMoved", x, y))
}

func (b browser) click(row int, percent float64) { b.do(chromedp.MouseClickXY(b.at(row, percent))) }

// pixel returns the colour that was drawn in a row, above the letters.
func (b browser) pixel(row int, percent float64) (c [4]int) {
	b.t.Helper()
	rgba := b.eval(fmt.Sprintf(`canvas.getContext("2d").getImageData(canvas.width * %g, %d * ROW + 1, 1, 1).data.join(" ")`, percent/100, row))
	if _, err := fmt.Sscan(rgba, &c[0], &c[1], &c[2], &c[3]); err != nil {
		b.t.Fatal(err)
	}
	return c
}

func (b browser) cpuSeconds() float64 {
	_, _ = chromedp.Call(b.ctx, performance.Enable, performance.EnableParams{}) // without it there are no metrics
	result, err := chromedp.Call(b.ctx, performance.GetMetrics, struct{}{})
	for _, metric := range result.Metrics {
		if metric.Name == "ThreadTime" {
			return metric.Value
		}
	}
	b.t.Fatal("no ThreadTime: ", err)
	return 0
}

func (b browser) screenshot(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
	if err == nil {
		err = os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b browser) clickOn(selector string) {
	b.t.Helper()
	b.do(chromedp.MouseClickXY(b.point(fmt.Sprintf(
		`{ const r = document.querySelector(%q).getBoundingClientRect(); [r.left + r.width / 2, r.top + r.height / 2] }`, selector))))
}
