package top

import (
	"context"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/stack"
)

// A Display has the terminal, and shows the profiles that it is given.
type Display struct {
	view        *view
	tty         *terminal
	held        *hold
	ctx         context.Context
	cancel      context.CancelFunc
	news, ended chan struct{}
}

// Open takes the terminal over. Call Leave to give it back, and Close once a launched command has ended.
func Open(ctx context.Context, options report.Options) (*Display, error) {
	tty, err := openTerminal()
	if err != nil {
		return nil, err
	}
	d := &Display{view: newView(options), tty: tty, news: make(chan struct{}, 1), ended: make(chan struct{})}
	err = tty.take()
	if err == nil {
		d.held, err = holdOutput()
	}
	if err != nil {
		tty.release()
		return nil, err
	}
	d.ctx, d.cancel = context.WithCancel(ctx)
	go func() {
		defer close(d.ended)
		defer d.cancel()
		d.view.serve(d.ctx, tty, d.news)
	}()
	return d, nil
}

// Context ends when the user quits or the terminal is gone.
func (d *Display) Context() context.Context { return d.ctx }

// Add shows the samples that have come since the last call. It never waits for the terminal.
func (d *Display) Add(p *stack.Profile) {
	d.view.history.add(p)
	select {
	case d.news <- struct{}{}:
	default:
	}
}

// Leave restores the terminal and prints the output that was held back. It reports whether the user had quit.
func (d *Display) Leave() (quit bool) {
	quit = d.ctx.Err() != nil
	d.cancel()
	<-d.ended
	d.tty.release()
	d.held.release()
	return quit
}

// Close passes on the last of a launched command's output.
func (d *Display) Close() { d.held.drain(time.Second) }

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
