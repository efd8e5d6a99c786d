package worker

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/workwire"
)

const (
	// pullExpiry is how long a request waits at the server, and so how long its loss goes unnoticed.
	pullExpiry = 2 * time.Second
	// mostRequests lets one request be on its way while another is answered.
	mostRequests = 2
)

// A puller takes messages from the work queue. It speaks to the consumer itself:
// the client library either prefetches without a say in when, or subscribes anew
// for each fetch.
type puller struct {
	// settings are nil while no daemon that uses the queue is up.
	settings *workwire.Pull
	asked    []request
	resting  bool // until the next tick, after a refusal
	// bundled is when a message last had several tasks.
	bundled  time.Time
	bundling bool
	held     map[*parcel]bool
	keptAt   time.Time
	acks     []string
	progress []string
	scratch  []byte
	next     string // the subject of requests
}

type request struct {
	messages int
	expires  time.Time
}

// A parcel is a message from the queue, which is acked when its last task has ended.
type parcel struct {
	ack  string
	open int
}

// unpack takes the tasks of a message from the queue, or gives them back.
func (w *worker) unpack(m *nats.Msg) {
	p, from := &w.puller, &parcel{ack: m.Reply}
	p.answered(1)
	defer func() {
		if from.open == 0 {
			p.acks = append(p.acks, from.ack)
		} else {
			p.held[from] = true
		}
	}()
	var r workwire.Reader
	sender, err := r.Open(m.Data)
	if err != nil || !firstDelivery(m.Reply) { // what was delivered before, its daemon fails over
		w.complain(err)
		return
	}
	count := 0
	for r.Next() {
		count++
	}
	now := time.Now()
	if count > 1 {
		p.bundled, p.bundling = now, true
	}
	w.noteReconnect(now)
	d := w.daemon(sender)
	welcome := d.pull != nil && !d.silentFor(goneAfter, now) && count <= d.pull.Bundle
	for _, _ = r.Open(m.Data); r.Next(); {
		switch {
		case r.Verb != workwire.Run:
		case welcome && d.pull.Wants(r.Number) && !d.void[r.Number] && w.running+w.waiting < d.pull.Holds(w.concurrency):
			w.accept(d, &r.Record, from)
		default:
			d.outbox.Say(workwire.Back, r.Number)
		}
	}
}

// firstDelivery reads the count of deliveries in an ack subject, of either version.
func firstDelivery(ack string) bool {
	skip := 4
	if strings.Count(ack, ".") > 8 {
		skip = 6 // it also has a domain and an account
	}
	for range skip {
		_, ack, _ = strings.Cut(ack, ".")
	}
	return strings.HasPrefix(ack, "1.")
}

// answered counts messages off the oldest requests.
func (p *puller) answered(messages int) {
	for messages > 0 && len(p.asked) > 0 {
		taken := min(messages, p.asked[0].messages)
		messages -= taken
		if p.asked[0].messages -= taken; p.asked[0].messages == 0 {
			p.asked = append(p.asked[:0], p.asked[1:]...)
		}
	}
}

// ended hears that a request expired or was refused.
func (p *puller) ended(status nats.Header) {
	if unanswered, err := strconv.Atoi(status.Get("Nats-Pending-Messages")); err == nil && status.Get("Status") == "408" {
		p.answered(unanswered)
	} else {
		p.asked, p.resting = nil, true
	}
}

// settle notes that a task takes no room any more.
func (p *puller) settle(t *task) {
	if t.parcel == nil {
		return
	}
	if t.parcel.open--; t.parcel.open == 0 {
		p.acks = append(p.acks, t.parcel.ack)
		delete(p.held, t.parcel)
	}
	t.parcel = nil
}

func (p *puller) keepAlive(now time.Time) {
	if p.settings != nil && now.Sub(p.keptAt) < time.Duration(p.settings.KeepAlive)*time.Millisecond {
		return
	}
	p.keptAt = now
	for held := range p.held {
		p.progress = append(p.progress, held.ack)
	}
}

func (w *worker) tickPuller(now time.Time) {
	p := &w.puller
	p.resting, p.bundling = false, now.Sub(p.bundled) < time.Second
	if len(p.asked) > 0 && now.After(p.asked[0].expires) {
		p.asked = nil
	}
	p.keepAlive(now)
	for _, d := range w.daemons {
		if d.pull != nil && !d.silentFor(goneAfter, now) {
			return
		}
	}
	p.settings = nil
}

var inProgress = []byte("+WPI")

// pull adds the acks that are due to the batch, and a request if there is room for more.
func (w *worker) pull(batch *workwire.Batch) {
	p := &w.puller
	for _, subject := range p.progress {
		batch.Add(subject, "", inProgress)
	}
	for _, subject := range p.acks {
		batch.Add(subject, "", nil)
	}
	p.acks, p.progress = p.acks[:0], p.progress[:0]
	for p.settings != nil && !p.resting && !w.leaving && len(p.asked) < mostRequests {
		messages := w.wanted()
		if messages <= 0 {
			return
		}
		if p.next == "" {
			p.next = "$JS.API.CONSUMER.MSG.NEXT." + w.pool.Stream() + "." + workwire.Consumer
		}
		p.scratch = strconv.AppendInt(append(p.scratch[:0], `{"batch":`...), int64(messages), 10)
		p.scratch = strconv.AppendInt(append(p.scratch, `,"expires":`...), int64(pullExpiry), 10)
		batch.Add(p.next, w.pool.Worker(w.id), append(p.scratch, '}'))
		p.asked = append(p.asked, request{messages, time.Now().Add(pullExpiry + tickInterval)})
	}
}

// wanted is the number of messages to ask for: PullSize tasks, or fewer if a
// slot would otherwise stand idle.
func (w *worker) wanted() int {
	p, each := &w.puller, 1
	if p.bundling {
		each = cmp.Or(p.settings.Bundle, 1)
	}
	expected := w.running + w.waiting
	for _, r := range p.asked {
		expected += r.messages * each
	}
	room := p.settings.Holds(w.concurrency) - expected
	if room < p.settings.PullSize && expected >= w.concurrency {
		return 0
	}
	return min(room, p.settings.PullSize) / each
}
