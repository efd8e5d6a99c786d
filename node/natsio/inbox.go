package natsio

import (
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"qflow/internal/natswire"
	"qflow/xqueue"
)

// An inbox is the one subscription on which all of a connection's replies come.
// The last token of a reply subject is a route, a dash and a ticket, both in
// base 32. Neither is ever used twice, so no reply can meet the wrong request.
type inbox struct {
	session *session
	prefix  string
	decoder natswire.Decoder // for the subscription's goroutine

	mu  sync.Mutex
	sub *nats.Subscription
	// routes is replaced, never edited. A closed persister leaves nil, and
	// route 0 is that of the held answers.
	routes atomic.Pointer[[]*persister]
}

const ticketBase = 32

func (in *inbox) init(s *session) {
	// 64 random bits, written tightly: the client parses a subject byte by byte.
	id := make([]byte, 8)
	rand.Read(id)
	in.session, in.prefix = s, nats.InboxPrefix+base64.RawURLEncoding.EncodeToString(id)+"."
	in.decoder.Keep = natswire.InReply
	in.routes.Store(&[]*persister{nil})
}

// listen subscribes, unless that is done.
func (in *inbox) listen(budget *xqueue.Budget) (err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.sub == nil {
		in.sub, err = in.session.subscribe(in.prefix+"*", "", budget, in.receive, func(n int64) {
			// Whose they were is lost with them.
			if open := in.openPersisters(); len(open) > 0 {
				open[0].env.Dropped.Add(n)
			}
		})
	}
	return err
}

// replyPrefix is what the ticket follows in the reply subjects of a route.
func (in *inbox) replyPrefix(route int) string {
	return in.prefix + strconv.FormatInt(int64(route), ticketBase) + "-"
}

func (in *inbox) add(p *persister) {
	in.mu.Lock()
	defer in.mu.Unlock()
	routes := *in.routes.Load()
	p.replyPrefix = in.replyPrefix(len(routes))
	in.routes.Store(new(append(routes, p)))
}

func (in *inbox) remove(p *persister) {
	in.mu.Lock()
	defer in.mu.Unlock()
	routes := slices.Clone(*in.routes.Load())
	if route := slices.Index(routes, p); route >= 0 {
		routes[route] = nil
	}
	in.routes.Store(&routes)
}

func (in *inbox) openPersisters() []*persister {
	return slices.DeleteFunc(slices.Clone(*in.routes.Load()), func(p *persister) bool { return p == nil })
}

func (in *inbox) receive(m *nats.Msg) {
	routeText, ticketText, _ := strings.Cut(strings.TrimPrefix(m.Subject, in.prefix), "-")
	route, routeErr := strconv.ParseUint(routeText, ticketBase, 64)
	ticket, ticketErr := strconv.ParseUint(ticketText, ticketBase, 64)
	switch routes := *in.routes.Load(); {
	case routeErr != nil || ticketErr != nil || route >= uint64(len(routes)):
	case route == 0:
		in.session.held.receive(ticket, m)
	case routes[route] != nil:
		routes[route].receive(ticket, m)
	}
}
