package natsio

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"qflow/internal/natswire"
)

// discovery answers $SRV.PING, INFO and STATS: a flow is a service, and its
// receivers are the endpoints. The micro package cannot do it, as it takes its
// figures when a handler returns, and these answer later.
type discovery struct {
	session *session
	version string

	mu       sync.Mutex
	services map[string]*service
}

type service struct {
	identity  micro.ServiceIdentity
	started   time.Time
	receivers []*receiver
	subs      []*nats.Subscription
}

var (
	notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)
	semVer    = regexp.MustCompile(`^\d+\.\d+\.\d+([-+][0-9A-Za-z.+-]+)?$`)
)

// serviceName makes a name fit for a service or an endpoint.
func serviceName(name string) string {
	return cmp.Or(notInName.ReplaceAllString(name[:min(len(name), 200)], "_"), "qflow")
}

func (d *discovery) add(r *receiver) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	name := serviceName(r.env.Flow)
	if s := d.services[name]; s != nil {
		s.receivers = append(s.receivers, r)
		return nil
	}
	version := strings.TrimPrefix(d.version, "v")
	if !semVer.MatchString(version) {
		version = "0.0.0"
	}
	s := &service{started: time.Now().UTC(), receivers: []*receiver{r}}
	s.identity = micro.ServiceIdentity{Name: name, ID: rand.Text(), Version: version, Metadata: map[string]string{}}
	d.services[name] = s
	for _, verb := range []micro.Verb{micro.PingVerb, micro.InfoVerb, micro.StatsVerb} {
		all := micro.APIPrefix + "." + verb.String()
		for _, subject := range []string{all, all + "." + name, all + "." + name + "." + s.identity.ID} {
			sub, err := d.session.conn.Subscribe(subject, func(m *nats.Msg) { d.answer(s, verb, m) })
			if err != nil {
				return err
			}
			s.subs = append(s.subs, sub)
		}
	}
	return nil
}

func (d *discovery) remove(r *receiver) {
	d.mu.Lock()
	defer d.mu.Unlock()
	name := serviceName(r.env.Flow)
	s := d.services[name]
	if s == nil {
		return
	}
	if s.receivers = slices.DeleteFunc(s.receivers, func(other *receiver) bool { return other == r }); len(s.receivers) == 0 {
		delete(d.services, name)
		for _, sub := range s.subs {
			d.session.unsubscribe(sub)
		}
	}
}

func (d *discovery) answer(s *service, verb micro.Verb, m *nats.Msg) {
	d.mu.Lock()
	body, err := json.Marshal(s.describe(verb))
	d.mu.Unlock()
	if err == nil && natswire.Answerable(m.Reply) {
		_ = m.Respond(body) // during an outage the asker gets no answer, and asks again
	}
}

func (s *service) describe(verb micro.Verb) any {
	info := micro.Info{ServiceIdentity: s.identity, Type: micro.InfoResponseType, Description: "A qflow flow"}
	stats := micro.Stats{ServiceIdentity: s.identity, Type: micro.StatsResponseType, Started: s.started}
	for _, r := range s.receivers {
		endpoint := micro.EndpointInfo{Name: serviceName(r.env.Name), Subject: r.subject, QueueGroup: r.queue}
		info.Endpoints = append(info.Endpoints, endpoint)
		stats.Endpoints = append(stats.Endpoints, r.stats.describe(endpoint))
	}
	switch verb {
	case micro.InfoVerb:
		return info
	case micro.StatsVerb:
		return stats
	}
	return micro.Ping{ServiceIdentity: s.identity, Type: micro.PingResponseType}
}

// stats count a receiver's messages that have ended.
type stats struct {
	requests, faults, time atomic.Int64
	lastFault              atomic.Value // a string
}

func (s *stats) add(took time.Duration, fault string) {
	s.requests.Add(1)
	s.time.Add(int64(took))
	if fault != "" {
		s.faults.Add(1)
		s.lastFault.Store(fault)
	}
}

func (s *stats) describe(endpoint micro.EndpointInfo) *micro.EndpointStats {
	requests, took := s.requests.Load(), time.Duration(s.time.Load())
	lastFault, _ := s.lastFault.Load().(string)
	return &micro.EndpointStats{
		Name: endpoint.Name, Subject: endpoint.Subject, QueueGroup: endpoint.QueueGroup,
		NumRequests: int(requests), NumErrors: int(s.faults.Load()), LastError: lastFault,
		ProcessingTime: took, AverageProcessingTime: took / time.Duration(max(requests, 1)),
	}
}
