package top

import (
	"context"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/stack"
)

// Run has the terminal for as long as record runs, and shows the profiles that it passes
// to live. Quitting ends record's context. A slow terminal never holds record up.
func Run(ctx context.Context, options report.Options, record func(ctx context.Context, live func(*stack.Profile))) error {
	tty, err := openTerminal()
	if err != nil {
		return err
	}
	held, err := holdOutput()
	if err != nil {
		tty.release()
		return err
	}
	defer held.release()
	defer tty.release()
	if err := tty.take(); err != nil {
		return err
	}

	ctx, quit := context.WithCancel(ctx)
	v, news, shown := newView(options), make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(shown)
		defer quit()
		v.serve(ctx, tty, news)
	}()
	record(ctx, func(p *stack.Profile) {
		v.history.add(p)
		select {
		case news <- struct{}{}:
		default:
		}
	})
	quit()
	<-shown
	return nil
}

// serve draws after every event, until the user quits, the terminal is gone or ctx ends.
func (v *view) serve(ctx context.Context, tty *terminal, news <-chan struct{}) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, unix.SIGWINCH)
	defer signal.Stop(resized)
	typed := tty.readKeys(ctx.Done())
	for {
		s := screen{color: v.options.Color}
		s.width, s.height = tty.size()
		if tty.show(v.draw(s)) != nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-resized:
		case <-news:
			if !v.paused || v.profile == nil {
				v.catchUp()
			}
		case keys, open := <-typed:
			if !open {
				return
			}
			for _, k := range keys {
				if v.press(k, s.height/2) {
					return
				}
			}
		}
	}
}
