package streamio

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// pullExpiry bounds how long a lost pull goes unnoticed, as does pullSlack beyond it.
	pullExpiry, pullSlack = time.Second, 2 * time.Second
	// pullBytes keeps one pull far below what a server buffers for a client.
	pullBytes = 8 << 20
	// budgetShare is the part of the byte budget that a receiver's messages may
	// fill. The rest is for their replies, and for other receivers.
	budgetShare = 4
)

// A pull is the one request for messages that a receiver has out.
//
// The client's own Fetch is not used, as it takes a message with the header
// Status and no body for a word from the server, and never hands it over.
type pull struct {
	state       pullState
	number      int
	reply       string
	batch, came int
	deadline    time.Time
	// oversize says that the next message is larger than a pull allows.
	oversize bool
}

type pullState uint8

const (
	pullOver pullState = iota
	pullOut
	pullBroken // until the consumer is found again
)

type pullRequest struct {
	Batch    int           `json:"batch"`
	MaxBytes int           `json:"max_bytes,omitempty"`
	Expires  time.Duration `json:"expires"`
}

// pullIfRoom asks for no more messages than can start at once.
func (r *receiver) pullIfRoom() {
	bytes := int(r.env.Budget.Limit()/budgetShare) - r.bytes
	request := pullRequest{Batch: r.window.free(r.open), MaxBytes: min(bytes, pullBytes), Expires: pullExpiry}
	if r.pull.state != pullOver || request.Batch == 0 || bytes <= 0 && r.open > 0 {
		return
	}
	if r.pull.oversize || bytes <= 0 {
		request.Batch, request.MaxBytes = 1, 0
	}
	request.Batch = within(request.Batch, r.consumer.MaxRequestBatch)
	request.MaxBytes = within(request.MaxBytes, r.consumer.MaxRequestMaxBytes)
	request.Expires = within(request.Expires, r.consumer.MaxRequestExpires)

	number := r.pull.number + 1
	r.pull = pull{
		state: pullOut, number: number, reply: reply(r.deliveries, strconv.Itoa(number)),
		batch: request.Batch, deadline: time.Now().Add(request.Expires + pullSlack),
	}
	body, _ := json.Marshal(request) // it has only numbers
	if err := r.conn.PublishRequest(jetstream.DefaultAPIPrefix+"CONSUMER.MSG.NEXT."+r.stream+"."+r.durable, r.pull.reply, body); err != nil {
		r.repair(err)
	}
}

// within lowers a value to a consumer's limit, which is 0 if it has none.
func within[T int | time.Duration](value, limit T) T { return min(value, cmp.Or(limit, value)) }

// pulled takes a message, or the server's word on a pull. Only a message has an ack subject.
func (r *receiver) pulled(m *nats.Msg) {
	current := r.pull.state == pullOut
	if meta, err := m.Metadata(); err == nil {
		if r.pull.came++; current && r.pull.came == r.pull.batch {
			r.pull.state = pullOver
		}
		r.arrive(m, meta)
		return
	}
	if !current || m.Subject != r.pull.reply {
		return
	}
	switch status, words := m.Header.Get("Status"), m.Header.Get("Description"); {
	case status == "408", words == "Batch Completed":
		r.pull.state = pullOver
	case strings.HasSuffix(words, "Exceeds MaxBytes"):
		r.pull.state, r.pull.oversize = pullOver, r.pull.came == 0
	default:
		if words == "Consumer Deleted" {
			r.disown()
		}
		r.repair(fmt.Errorf("%s (status %s)", cmp.Or(words, "the consumer is not there"), status))
	}
}

func (r *receiver) checkPull() {
	if r.pull.state != pullOut || r.stopping || time.Now().Before(r.pull.deadline) {
		return
	}
	// A pull whose last message fills its bytes exactly ends without a word.
	if r.pull.state = pullOver; r.pull.came == 0 {
		r.repair(errors.New("no answer to a pull"))
	}
}

// repair pulls no more until it has found the consumer, or created it again.
func (r *receiver) repair(cause error) {
	r.pull.state = pullBroken
	if r.conn.IsConnected() && !r.stopping {
		r.notices.Do(func() { r.env.Log.Warn("cannot pull from the stream just now", "stream", r.stream, "cause", cause) })
	}
	time.AfterFunc(findWait, func() {
		if c, err := r.await(r.life, false); err == nil {
			r.mail.post(func() {
				r.use(c)
				r.pull.state = pullOver
			})
		}
	})
}
