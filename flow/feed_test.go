package flow_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"qflow/flow"
	"qflow/xqueue"
)

func numberedLines(count int) io.Reader {
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, "{\"Body\": %d}\n", i)
	}
	return strings.NewReader(lines.String())
}

func engineAsking(t *testing.T, keys string, maxBytes int64, east flow.Handler) *flow.Engine {
	f := parse(t, nodeWith(keys+`"SelectedOutLink": ["east"], "BodyAggregation": {"Operation": "first"}`))
	f.Attach("east", east)
	f.Attach("west", nil)
	return startWithin(t, f, maxBytes)
}

func TestFeedReportsEachLineInItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine := engineAsking(t, "", xqueue.DefaultMaxBytes, func(_ context.Context, m flow.Message) (flow.Message, error) {
			seconds, err := strconv.Atoi(string(m.Body))
			time.Sleep(time.Duration(seconds) * time.Second)
			return m, err
		})
		var out strings.Builder
		input := io.MultiReader(strings.NewReader(`{"Body": 3}
{"Body": 1}

{"Link": "inn"}
{"Body": "x"}
{"Body":
{"Body": 0}
`), iotest.ErrReader(io.ErrClosedPipe))
		failed, err := engine.Feed(t.Context(), input, &out, func(line int, err error) { fmt.Fprintf(&out, "%d: %v\n", line, err) })
		lines := strings.Split(strings.TrimSpace(out.String()), "\n")
		want := []string{`"Body":"3"`, `"Body":"1"`, `4: no node or persister takes from link "inn"`, `"Outcome":"failure"`, "6: not valid JSON", `"Body":"0"`}
		if failed != 1 || !errors.Is(err, io.ErrClosedPipe) || len(lines) != len(want) {
			t.Fatalf("%d failed, %v:\n%s", failed, err, &out)
		}
		for i, line := range lines {
			if !strings.Contains(line, want[i]) {
				t.Errorf("got %s, want %s", line, want[i])
			}
		}
	})
}

// oneAtATime is a back end that serves a queue.
func oneAtATime(each time.Duration) flow.Handler {
	turn := make(chan struct{}, 1)
	return func(_ context.Context, m flow.Message) (flow.Message, error) {
		turn <- struct{}{}
		defer func() { <-turn }()
		time.Sleep(each)
		return m, nil
	}
}

func TestFeedNeitherOverloadsNorDawdles(t *testing.T) {
	const lines = 500
	large := func(context.Context, flow.Message) (flow.Message, error) {
		return flow.Message{Body: make([]byte, 100<<10)}, nil
	}
	for name, c := range map[string]struct {
		keys     string
		east     func() flow.Handler
		maxBytes int64
		failed   int
		within   time.Duration // of the fake clock
	}{
		"a queue":                    {`"TimeToLive": 1,`, func() flow.Handler { return oneAtATime(100 * time.Millisecond) }, 1 << 29, 0, 51 * time.Second},
		"a quick queue":              {`"TimeToLive": 1,`, func() flow.Handler { return oneAtATime(5 * time.Millisecond) }, 1 << 29, 0, 3 * time.Second},
		"a queue, by RequestTimeout": {`"RequestTimeout": 1,`, func() flow.Handler { return oneAtATime(100 * time.Millisecond) }, 1 << 29, 0, 51 * time.Second},
		"a Rate":                     {`"TimeToLive": 1, "Rate": "2/s",`, func() flow.Handler { return greeter("") }, 1 << 29, 0, 251 * time.Second},
		"slow but wide":              {`"TimeToLive": 1,`, func() flow.Handler { return slowly(700*time.Millisecond, greeter("")) }, 1 << 29, 0, 7 * time.Second},
		"silence":                    {`"TimeToLive": 1,`, func() flow.Handler { return slowly(time.Hour, nil) }, 1 << 29, lines, 9 * time.Second},
		"large replies":              {``, func() flow.Handler { return slowly(time.Millisecond, large) }, 1 << 20, 0, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				failed, err := engineAsking(t, c.keys, c.maxBytes, c.east()).Feed(t.Context(), numberedLines(lines), io.Discard, nil)
				if took := time.Since(began); err != nil || failed != c.failed || took > c.within {
					t.Errorf("%d failed in %v: %v", failed, took, err)
				}
			})
		})
	}
}

func TestFeedAnswersALineBeforeTheNextComes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine := engineAsking(t, "", xqueue.DefaultMaxBytes, greeter("got "))
		input, typed := io.Pipe()
		printed, output := io.Pipe()
		go func() {
			_, err := engine.Feed(t.Context(), input, output, nil)
			output.CloseWithError(err)
		}()
		results := bufio.NewScanner(printed)
		for i := range 3 {
			fmt.Fprintf(typed, "{\"Body\": %d}\n", i)
			if !results.Scan() || !strings.Contains(results.Text(), fmt.Sprint("got ", i)) {
				t.Errorf("got %s", results.Text())
			}
		}
		if typed.Close(); results.Scan() || results.Err() != nil {
			t.Errorf("got %s, %v", results.Text(), results.Err())
		}
	})
}

func TestAFeedThatEndsEarlyLeavesNothingInTheFlow(t *testing.T) {
	reader, closed := io.Pipe()
	reader.Close()
	for output, want := range map[io.Writer]error{io.Discard: context.DeadlineExceeded, closed: io.ErrClosedPipe} {
		synctest.Test(t, func(t *testing.T) {
			engine := engineAsking(t, "", xqueue.DefaultMaxBytes, func(ctx context.Context, m flow.Message) (flow.Message, error) {
				if string(m.Body) == "0" {
					return slowly(time.Second, greeter(""))(ctx, m)
				}
				return slowly(time.Hour, nil)(ctx, m)
			})
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			_, err := engine.Feed(ctx, numberedLines(100), output, nil)
			returned := time.Now()
			if stopErr := engine.Stop(t.Context()); !errors.Is(err, want) || stopErr != nil || time.Since(returned) != 0 {
				t.Errorf("got %v, and the stop took %v: %v", err, time.Since(returned), stopErr)
			}
		})
	}
}
