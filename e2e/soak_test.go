//go:build linux

package e2e

import (
	"bytes"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

var (
	soakFor = flag.Duration("soak", 4*time.Second, "how long TestSoak overloads the daemon")
	soakMiB = flag.Int("soak-mib", 256, "the --max-bytes of TestSoak's daemon, in MiB")
)

// TestSoak offers twice the requests that the daemon was just seen to serve. Of
// every ten, one also asks a slow shard, and one a silent shard. Halfway, the
// server is killed and started again. With -v it prints its figures.
func TestSoak(t *testing.T) {
	s := siteOn(t, natstest.StartProcess(t))
	serveShards(s)
	soakMaxBytes := *soakMiB << 20
	merge := func(name, links string) string {
		return fmt.Sprintf(`{"Name": %q, "JMSPropertyGroup": {"kind": "^%[1]s$"}, "SelectedOutLink": [%s], "TimeToLive": 2,
			"BodyAggregation": {"Operation": "merge", "JSONPath": "Record"}}`, name, links)
	}
	rulesets := merge("healthy", `"a", "b", "c"`) + "," + merge("slow", `"a", "b", "slow"`) + "," + merge("silent", `"a", "b", "silent"`)
	daemon := s.daemon(gatherFlow("", rulesets, "a", "b", "c", "slow", "silent"), "--max-bytes", strconv.Itoa(soakMaxBytes))

	idleMemory, idleLatency := daemon.Memory("VmRSS"), latency(s)
	capacity := measureCapacity(s, min(*soakFor/4, 10*time.Second))
	load := startLoad(s, 2*capacity)
	var peaks []int // of memory, in each tenth of the time
	overload := func() {
		for range 5 {
			peak := 0
			for end := time.Now().Add(*soakFor / 10); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
				peak = max(peak, daemon.Memory("VmRSS"))
			}
			peaks = append(peaks, peak>>20)
		}
	}

	overload()
	// A server that dies takes along what is in its buffers. Only requests between these marks can be there.
	before := load.sent.Load()
	load.awaitAnswers(daemon, 0, before)
	s.server.Kill()
	s.server.Start()
	daemon.Await("reconnected to NATS")
	natstest.Eventually(t, "the callers are back", func() bool { return load.conn.IsConnected() && load.conn.Flush() == nil })
	natstest.Eventually(t, "the daemon is back", func() bool { _, err := s.Request("$SRV.PING", nil, time.Second); return err == nil })
	after := load.sent.Load() + 1
	overload()
	elapsed := load.stop()
	load.awaitAnswers(daemon, after, load.sent.Load())

	var recovered time.Duration
	natstest.Eventually(t, "the latency has recovered", func() bool {
		recovered = latency(s)
		return recovered < 3*idleLatency+5*time.Millisecond
	})
	recovery, peak := time.Since(load.ended), daemon.Memory("VmHWM")
	terminate(t, daemon)

	t.Logf("served alone:  %.0f requests a second", capacity)
	t.Logf("offered:       %d requests in %v, %.0f a second", load.sent.Load(), elapsed.Round(time.Second), float64(load.sent.Load())/elapsed.Seconds())
	t.Logf("answers:       %v", load.outcomes)
	t.Logf("unanswered:    %d sent around the restart, %d others; %d dropped by the NATS client and logged", load.missing(before, after),
		load.missing(0, before)+load.missing(after, load.sent.Load()), droppedBy(daemon))
	t.Logf("memory (MiB):  %d idle, %d at most, with --max-bytes %d; by tenths %v", idleMemory>>20, peak>>20, soakMaxBytes>>20, peaks)
	t.Logf("median latency: %v before, %v within %v of the load's end", idleLatency, recovered, recovery.Round(time.Millisecond))
	if load.faults > 0 || load.outcomes["done"] == 0 || load.outcomes["504"] == 0 {
		t.Errorf("%d answers were repeated or wrong, or a kind is missing", load.faults)
	}
	// The collector's limit is a soft one.
	if limit := soakMaxBytes + soakMaxBytes/4; peak > limit {
		t.Errorf("the daemon took %d MiB, want at most %d", peak>>20, limit>>20)
	}
}

var soakPadding = strings.Repeat("x", 200)

// serveShards answers with one record, which holds the request.
func serveShards(s *site) {
	answer := func(m *nats.Msg) { _ = m.Respond(fmt.Appendf(nil, `{"Record":[%s]}`, m.Data)) }
	for _, subject := range []string{"a", "b", "c"} {
		s.Serve(subject, answer)
	}
	s.Serve("slow", func(m *nats.Msg) { time.AfterFunc(200*time.Millisecond, func() { answer(m) }) })
	s.Serve("silent", func(*nats.Msg) {})
}

func soakRequest(id int64, kind string) *nats.Msg {
	return natstest.Message("in", fmt.Sprintf(`{"id":%d,"padding":%q}`, id, soakPadding), "kind", kind)
}

// latency is the median for healthy requests, sent one at a time.
func latency(s *site) time.Duration {
	times := make([]time.Duration, 101)
	for i := range times {
		began := time.Now()
		answer, err := s.RequestMsg(soakRequest(0, "healthy"), time.Minute)
		must(s.t, err)
		if times[i] = time.Since(began); answer.Header.Get(micro.ErrorCodeHeader) != "" {
			times[i] = time.Hour
		}
	}
	slices.Sort(times)
	return times[len(times)/2].Round(time.Microsecond)
}

// measureCapacity returns the healthy requests served in a second, by callers who wait for each.
func measureCapacity(s *site, during time.Duration) float64 {
	var served atomic.Int64
	var callers sync.WaitGroup
	began := time.Now()
	for range 512 {
		callers.Go(func() {
			for time.Since(began) < during {
				if answer, err := s.RequestMsg(soakRequest(0, "healthy"), time.Minute); err == nil && answer.Header.Get(micro.ErrorCodeHeader) == "" {
					served.Add(1)
				}
			}
		})
	}
	callers.Wait()
	return float64(served.Load()) / time.Since(began).Seconds()
}

// A load sends numbered requests at a fixed rate, whatever comes of them.
type load struct {
	t            *testing.T
	conn         *nats.Conn
	sent         atomic.Int64
	stopping     atomic.Bool
	sender       sync.WaitGroup
	began, ended time.Time

	mu       sync.Mutex
	answered []bool
	outcomes map[string]int // by error code
	faults   int
}

func startLoad(s *site, perSecond float64) *load {
	l := &load{t: s.t, conn: s.server.Connect(nats.ReconnectBufSize(-1)), began: time.Now(), outcomes: map[string]int{}}
	sub, err := l.conn.Subscribe("answers.*", l.receive)
	must(s.t, err)
	must(s.t, sub.SetPendingLimits(-1, -1))
	kinds := [10]string{"slow", "healthy", "healthy", "healthy", "healthy", "silent", "healthy", "healthy", "healthy", "healthy"}
	l.sender.Go(func() {
		for id := int64(0); !l.stopping.Load(); {
			if float64(id) > perSecond*time.Since(l.began).Seconds() {
				time.Sleep(time.Millisecond)
				continue
			}
			request := soakRequest(id, kinds[id%10])
			request.Reply = "answers." + strconv.FormatInt(id, 10)
			_ = l.conn.PublishMsg(request) // it fails while the server is down
			id = l.sent.Add(1)
		}
	})
	s.t.Cleanup(func() { l.stop() })
	return l
}

func (l *load) stop() (elapsed time.Duration) {
	l.stopping.Store(true)
	l.sender.Wait()
	l.ended = time.Now()
	return l.ended.Sub(l.began)
}

func (l *load) receive(m *nats.Msg) {
	if m.Header.Get("Status") != "" { // the server's word that the daemon is not back yet
		return
	}
	digits := strings.TrimPrefix(m.Subject, "answers.")
	id, _ := strconv.Atoi(digits)
	outcome, records := m.Header.Get(micro.ErrorCodeHeader), 1 // a failure is the request itself
	if outcome == "" {
		outcome, records = "done", 3
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for id >= len(l.answered) {
		l.answered = append(l.answered, false)
	}
	if l.answered[id] || bytes.Count(m.Data, []byte(`"id":`+digits+`,`)) != records {
		l.faults++
	}
	l.answered[id] = true
	l.outcomes[outcome]++
}

// missing counts the unanswered requests from one number up to another.
func (l *load) missing(from, to int64) (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id := int(from); id < int(to); id++ {
		if id >= len(l.answered) || !l.answered[id] {
			n++
		}
	}
	return n
}

// awaitAnswers lets only those go unanswered that the daemon says it could not read.
func (l *load) awaitAnswers(daemon *qflowtest.Process, from, to int64) {
	l.t.Helper()
	natstest.Eventually(l.t, fmt.Sprintf("requests %d to %d are answered", from, to), func() bool {
		time.Sleep(100 * time.Millisecond) // counting holds up the answers
		return l.missing(from, to) <= droppedBy(daemon)
	})
}

func droppedBy(daemon *qflowtest.Process) (total int) {
	for _, match := range regexp.MustCompile(`subject=in dropped=(\d+)`).FindAllStringSubmatch(daemon.Output(), -1) {
		n, _ := strconv.Atoi(match[1])
		total += n
	}
	return total
}
