package engine_test

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/probe/engine"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/symbols"
)

// A brittle observer starts a play, and then panics in one of its methods.
type brittle struct {
	method string
	play   func()
	armed  bool
}

func (b *brittle) in(method string) {
	if b.armed && method == b.method {
		panic(method)
	}
}

func (b *brittle) Armed() {
	b.armed = true
	b.play()
}
func (b *brittle) Hit(*engine.Hit)                 { b.in("Warn") } // which is warned of
func (b *brittle) StackEnd(*engine.Hit) uint64     { return 0 }
func (b *brittle) Resumed() bool                   { return true }
func (b *brittle) Signalled(int, int, unix.Signal) { b.in("Signalled") }
func (b *brittle) Remapped(int)                    { b.in("Remapped") }
func (b *brittle) Execed(int)                      { b.in("Execed") }
func (b *brittle) Exited(int, int, bool)           { b.in("Exited") }
func (b *brittle) Warn(string)                     { b.in("Warn") }

func TestAPanicInTheMiddleOfAStopEndsTheTraceAndHarmsNothing(t *testing.T) {
	for method, name := range map[string]string{"Remapped": "plugin", "Execed": "spawns", "Signalled": "fault", "Exited": "race", "Warn": "calls"} {
		t.Run(method, func(t *testing.T) {
			p := build{}.start(t)
			before := code(t, p.PID)
			probes, _ := probe.ParseAll([]string{"site_add"}, nil)
			modules := symbols.NewCache(symbols.Options{NoLines: true})
			ended := make(chan error, 1)
			go func() {
				defer modules.Close()
				_, err := engine.Run(engine.Options{
					PIDs: []int{p.PID}, Follow: true, Probes: probes, Policy: engine.SoftwareOnly, Modules: modules,
					Observer: &brittle{method: method, play: func() { p.Send(name) }},
				})
				ended <- err
			}()
			select {
			case err := <-ended:
				if err == nil || !strings.Contains(err.Error(), method) {
					t.Errorf("the error is %v", err)
				}
			case <-time.After(30 * time.Second):
				t.Fatalf("the trace does not end, and the target's state is %c", testprog.State(p.PID, p.PID))
			}
			p.Expect("done")
			wantUntouched(t, build{}, p, p.PID, before)
		})
	}
}
