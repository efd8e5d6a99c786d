package console_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"qflow/internal/natstest"
)

// A tab is one page in a headless Chromium of its own.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) *tab {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on the PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0)) // it does not start as root otherwise
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := &tab{t, ctx}
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(url))
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// eval gives the value of an expression, or of its promise.
func eval[T any](b *tab, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

// await waits until an element shows a text, also across a reload of the page.
func (b *tab) await(selector, text string) {
	b.t.Helper()
	shows := fmt.Sprintf(`[...document.querySelectorAll(%q)].some(e => e.checkVisibility() && e.innerText.includes(%q))`, selector, text)
	defer func() {
		if b.t.Failed() {
			b.t.Log("the page shows:\n", eval[string](b, "document.body.innerText"))
		}
	}()
	natstest.Eventually(b.t, selector+" shows "+text, func() bool {
		shown, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](shows))
		return shown
	})
}

// click clicks the first such element that shows a text, with the mouse.
func (b *tab) click(selector, text string) {
	b.t.Helper()
	b.await(selector, text)
	at := eval[[2]float64](b, fmt.Sprintf(`{
		const e = [...document.querySelectorAll(%q)].find(e => e.innerText.includes(%q));
		e.scrollIntoView({block: "center"});
		const box = e.getBoundingClientRect();
		[box.left + box.width / 2, box.top + box.height / 2];
	}`, selector, text))
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

// paste returns what is on the clipboard, by pasting it as a user would.
func (b *tab) paste() string {
	b.t.Helper()
	eval[bool](b, `document.body.appendChild(document.createElement("textarea")).focus(), true`)
	b.do(chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		_, err := cdp.Call(ctx, target, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Commands: []string{"paste"}})
		return err
	}))
	return eval[string](b, `document.querySelector("textarea").value`)
}
