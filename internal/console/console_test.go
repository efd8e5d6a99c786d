package console_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/nats-io/nats.go"

	"qflow/internal/daemontest"
)

const nestedFlow = `{
  "Name": "<i>shop</i>",
  "Receiver": [{"Name": "in", "ClassName": "NATSReceiver", "Subject": "ask", "LinkName": "in"}],
  "Node": [
    {"Name": "outer", "LinkName": "in", "OutLink": ["null", "failed", "null", "east", "inner"],
     "Ruleset": [{"Name": "both", "WaitForAll": true, "SelectedOutLink": ["east", "inner"]}]},
    {"Name": "inner", "LinkName": "inner", "OutLink": ["null", "null", "null", "west"],
     "Ruleset": [{"Name": "again", "SelectedOutLink": "west", "MaxRetry": 1}]}
  ],
  "Persister": [
    {"Name": "east", "ClassName": "NATSPersister", "Subject": "east", "LinkName": "east"},
    {"Name": "west", "ClassName": "NATSPersister", "Subject": "west", "LinkName": "west"},
    {"Name": "log", "ClassName": "LogPersister", "URI": "failed.jsonl", "LinkName": "failed"}
  ]
}`

// respond has east succeed, and west fail, quoting its request.
func respond(d *daemontest.Daemon) {
	d.Respond("east", func(*nats.Msg) *nats.Msg { return daemontest.Message("fine") })
	d.Respond("west", func(m *nats.Msg) *nats.Msg {
		return daemontest.Message(string(m.Data), "ReturnCode", "7", "Qflow-Error", "cannot do "+string(m.Data))
	})
}

func TestCopiedFailureIsReproducedByReplay(t *testing.T) {
	d := daemontest.Start(t, nestedFlow)
	respond(d)
	b := openTab(t, d.URL)
	b.await("#failure-list", "no recent failure")
	d.Request("ask", "the first")
	d.Request("ask", `{"n": 12345678901234567890}`, "Authorization", "Bearer SECRET-token")
	b.await(".link.is-bad", "100% failed")
	b.click("#failure-list .row", "12345678901234567890")
	b.await("#failure .message", "12345678901234567890")
	b.save("nested", chromedp.FullScreenshot(100))

	rows := eval[[]string](b, `[...document.querySelectorAll("button.attempt")].map(row => row.querySelector(".what").textContent + " " + row.querySelector(".ending span").textContent)`)
	if got, want := strings.Join(rows, ", "), "east#0 replied, inner#1 failed, west#0 failed, west#0 retry 1 failed"; got != want {
		t.Errorf("the timeline has %s, want %s", got, want)
	}

	b.click("button", "Copy as a scenario case")
	b.await("#failure", "Copied")
	copied := b.paste()
	if strings.Contains(copied+eval[string](b, "document.body.innerHTML"), "SECRET") || !strings.Contains(copied, `"Expect"`) {
		t.Errorf("there is a credential, or the case expects nothing:\n%s", copied)
	}
	d.Write("case.json", copied)
	output, status := d.Run("replay", "--json", "case.json")
	if status != 0 || !strings.Contains(output, `"Outcome":"failure"`) || !strings.Contains(output, `link west: return code 7: cannot do {\"n\": 12345678901234567890}`) {
		t.Errorf("replay exits with %d:\n%s\nof the case:\n%s", status, output, copied)
	}

	d.Stop()
	b.await("#title", "no contact")
}

func TestMarkupIsShownAsText(t *testing.T) {
	const markup = `<script>document.title = "ran"</script><img src=x onerror="document.title = 'ran'">`
	d := daemontest.Start(t, nestedFlow)
	respond(d)
	d.Request("ask", markup, "note", markup)
	b := openTab(t, d.URL)
	b.click("button.attempt", "retry 1")
	for _, place := range []string{".cause", ".notice.error", ".opened .error", ".opened pre", ".properties code", "#failure > .message pre"} {
		b.await(place, markup)
	}
	b.await("h1", "<i>shop</i>")
	if n := eval[int](b, `document.querySelectorAll("main script, main img, h1 i").length`); n > 0 {
		t.Errorf("the text has become %d elements", n)
	}
	if outside := eval[[]string](b, `performance.getEntriesByType("resource").map(r => r.name).filter(name => !name.startsWith(location.origin))`); len(outside) > 0 {
		t.Errorf("the page has loaded %v", outside)
	}
}

func TestPageAsksForTheToken(t *testing.T) {
	d := daemontest.Start(t, nestedFlow, "--admin-token", "open-sesame")
	b := openTab(t, d.URL)
	b.await("#login", "needs its admin token")
	b.do(chromedp.SendKeys(chromedp.CSS("#token"), "open-sesame"))
	b.click("#login button", "Open")
	b.await("#graph", "outer")
	if strings.Contains(eval[string](b, "location.href + document.documentElement.outerHTML"), "open-sesame") {
		t.Error("the token is in the page or its address")
	}
}

func TestOnAPhoneALinkStandsBelowItsOwnNode(t *testing.T) {
	d := daemontest.Start(t, nestedFlow)
	b := openTab(t, d.URL)
	b.do(chromedp.EmulateViewport(390, 800))
	b.await("#graph", "west")
	downwards := eval[[]string](b, `[...document.querySelectorAll(".part")].sort((a, b) => a.getBoundingClientRect().top - b.getBoundingClientRect().top).map(part => part.dataset.part)`)
	if got, want := strings.Join(downwards, ", "), "receiver in, node outer, link east, link inner, node inner, link west, link failed"; got != want {
		t.Errorf("the parts are in the order %s, want %s", got, want)
	}
}

func TestShareOfFailuresIsOfTheAttemptsThatEnded(t *testing.T) {
	d := daemontest.Start(t, `{
	  "Receiver": [{"Name": "in", "ClassName": "NATSReceiver", "Subject": "ask", "LinkName": "in"}],
	  "Node": [{"Name": "n", "LinkName": "in", "OutLink": ["null", "null", "null", "slow"],
	    "Ruleset": [{"Name": "r", "Split": {"Buckets": 4}, "SelectedOutLink": "slow", "WaitForAll": true}]}],
	  "Persister": [{"Name": "slow", "ClassName": "NATSPersister", "Subject": "slow", "LinkName": "slow"}]
	}`)
	requests, err := d.Conn.SubscribeSync("slow")
	if err = errors.Join(err, d.Conn.Publish("ask", nil)); err != nil {
		t.Fatal(err)
	}
	d.AwaitPage("/api/flow", `"Unanswered":4`)
	b := openTab(t, d.URL) // so all were sent before the period that it shows
	b.await(".link", "slow")
	for _, code := range []string{"0", "0", "0", "1"} {
		request, err := requests.NextMsgWithContext(t.Context())
		if err != nil || request.RespondMsg(daemontest.Message("", "ReturnCode", code)) != nil {
			t.Fatal("cannot answer:", err)
		}
	}
	b.await(".link", "25% failed")
}
