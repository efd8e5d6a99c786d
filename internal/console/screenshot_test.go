package console_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/nats-io/nats.go"

	"qflow/internal/daemontest"
	"qflow/worker"
	"qflow/xqueue"
)

var screenshots = flag.String("screenshots", "", "write console.png and other pictures of a busy console to this `folder`")

const busyFlow = `{
  "Name": "storefront",
  "Receiver": [{"Name": "requests", "ClassName": "NATSReceiver", "Subject": "shop.*", "LinkName": "in"}],
  "Node": [{
    "Name": "gather", "LinkName": "in", "OutLink": ["null", "null", "null", "us-east", "eu-west", "ap-south", "pricing"],
    "Ruleset": [{
      "Name": "stock", "JMSPropertyGroup": {"op": "stock"}, "SelectedOutLink": ["us-east", "eu-west", "ap-south"],
      "RequestTimeout": "150ms", "HedgeAfter": "80ms", "MaxRetry": 1, "RetryInterval": "20ms",
      "BodyAggregation": {"Operation": "merge", "JSONPath": "Stock"}
    }, {
      "Name": "basket", "JMSPropertyGroup": {"op": "basket"}, "Split": {"JSONPath": "skus"}, "SelectedOutLink": "pricing",
      "Aggregation": [{"FieldName": "Total", "Operation": "sum"}]
    }, {
      "Name": "reprice", "JMSPropertyGroup": {"op": "reprice"}, "Split": {"Buckets": 20000}, "SelectedOutLink": "pricing",
      "Rate": "300/s", "Job": {}
    }]
  }],
  "Persister": [
    {"Name": "us-east", "ClassName": "NATSPersister", "Subject": "stock.us", "LinkName": "us-east"},
    {"Name": "eu-west", "ClassName": "NATSPersister", "Subject": "stock.eu", "LinkName": "eu-west"},
    {"Name": "ap-south", "ClassName": "NATSPersister", "Subject": "stock.ap", "LinkName": "ap-south"},
    {"Name": "pricing", "ClassName": "WorkerPool", "Pool": "pricing", "LinkName": "pricing"}
  ]
}`

// keepBusy has one warehouse answer slowly, and for some articles not at all.
func keepBusy(t *testing.T, d *daemontest.Daemon) {
	after := func(least, spread time.Duration) *nats.Msg {
		time.Sleep(least + rand.N(spread))
		return daemontest.Message(`{"Stock":[{"units":12}]}`)
	}
	d.Respond("stock.us", func(*nats.Msg) *nats.Msg { return after(2*time.Millisecond, 4*time.Millisecond) })
	d.Respond("stock.eu", func(*nats.Msg) *nats.Msg { return after(5*time.Millisecond, 12*time.Millisecond) })
	for range 2 {
		work(t, d, "pricing", func(context.Context, worker.Task) (worker.Result, error) {
			time.Sleep(time.Millisecond + rand.N(2*time.Millisecond))
			return worker.Result{Properties: xqueue.Props("Total", "4.50")}, nil
		})
	}
	submit(t, d, "shop.batch", "--id", "reprice-nightly", "-H", "op=reprice")
	d.Respond("stock.ap", func(m *nats.Msg) *nats.Msg {
		if reply := after(30*time.Millisecond, 55*time.Millisecond); m.Header.Get("region") != "remote" {
			return reply
		} else if rand.N(2) == 0 {
			return nil
		}
		return daemontest.Message("", "ReturnCode", "503", "Qflow-Error", "replica is catching up")
	})
	go func() {
		for n := 0; t.Context().Err() == nil; n++ {
			m := daemontest.Message(fmt.Sprintf(`{"skus":["A-%d","B-%d","C-%d"]}`, 1000+n%900, 200+n%70, 40+n%9), "op", "basket")
			if n%3 > 0 {
				m.Header.Set("op", "stock")
			}
			if n%60 == 1 {
				m.Header.Set("region", "remote")
			}
			m.Header.Set("Authorization", "Bearer 0b5e55ed")
			m.Subject, m.Reply = "shop.web", "unheard"
			_ = d.Conn.PublishMsg(m)
			time.Sleep(rand.N(8 * time.Millisecond))
		}
	}()
}

// TestFitsLaptopsAndPhones also makes the manual's picture:
//
//	go test ./internal/console -run Fits -screenshots /tmp && cp /tmp/console.png docs
func TestFitsLaptopsAndPhones(t *testing.T) {
	d := daemontest.Start(t, busyFlow)
	keepBusy(t, d)
	b := openTab(t, d.URL)
	b.await(".link", "failed")
	b.await(".timeline", "retry 1")
	b.await(".task", "succeeded")
	b.await("#worker-list", "pricing")
	if *screenshots != "" {
		time.Sleep(15 * time.Second) // for the charts to fill
		b.click("#failure-list .row", "timeout")
		b.await("#failure .error", "timeout")
		aboveJobs := eval[int64](b, `scrollTo(0, 0), document.querySelector("#jobs").offsetTop - 4`)
		b.do(chromedp.EmulateViewport(1280, aboveJobs, chromedp.EmulateScale(1.5)))
		b.save("console", chromedp.CaptureScreenshot())
	}
	for _, size := range []struct {
		name          string
		width, height int64
	}{{"laptop", 1280, 800}, {"tablet", 820, 1180}, {"phone", 390, 844}} {
		b.do(chromedp.EmulateViewport(size.width, size.height, chromedp.EmulateScale(1.5)))
		const sticksOut = `[document.documentElement, ...document.querySelectorAll(".card, .part")]
			.filter(e => e.scrollWidth > e.clientWidth).map(e => e.id || e.className || e.tagName)`
		if wide := eval[[]string](b, sticksOut); len(wide) > 0 {
			t.Errorf("at a width of %d, these are wider than their room: %v", size.width, wide)
		}
		b.save(size.name, chromedp.FullScreenshot(100))
	}
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		_, err := cdp.Call(ctx, target, emulation.SetEmulatedMedia,
			emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}}})
		return err
	}))
	b.save("dark", chromedp.FullScreenshot(100))
}

func (b *tab) save(name string, take chromedp.Action[[]byte]) {
	if *screenshots == "" {
		return
	}
	picture, err := chromedp.Run(b.ctx, take)
	if err == nil {
		err = os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}
