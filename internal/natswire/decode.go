// Package natswire turns messages into NATS messages and back, and refuses
// what NATS would change, lose or close the connection for.
package natswire

import (
	"errors"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"qflow/xqueue"
)

// IsServerHeader reports whether a header is one that NATS acts on. Those are never forwarded.
func IsServerHeader(name string) bool { return strings.HasPrefix(name, "Nats-") }

// InRequest picks the headers of an incoming message that become properties.
func InRequest(name string) bool { return !IsServerHeader(name) && !xqueue.IsReserved(name) }

// InReply picks the headers of a reply that become properties.
func InReply(name string) bool {
	return InRequest(name) || name == xqueue.ErrorProperty || name == xqueue.MapProperty || name == xqueue.RepliesProperty
}

// Properties returns the headers that keep picks, sorted by name.
func Properties(header nats.Header, keep func(name string) bool) xqueue.Properties {
	return (&Decoder{Keep: keep}).Properties(header, 0)
}

// A Decoder turns the headers of one subscription into properties. They mostly
// have the same names each time, and looking those up is cheaper than walking
// and sorting a map. It is not safe for concurrent use.
type Decoder struct {
	// Keep picks the headers that become properties.
	Keep func(name string) bool

	kept, dropped []string // the names of the last header
}

// Properties returns the kept headers, sorted by name, with room to append spare more.
func (d *Decoder) Properties(header nats.Header, spare int) xqueue.Properties {
	if len(header) == len(d.kept)+len(d.dropped) {
		if props, same := d.read(header, spare); same {
			return props
		}
	}
	d.kept, d.dropped = d.kept[:0], d.dropped[:0]
	for name := range header {
		if d.Keep(name) {
			d.kept = append(d.kept, name)
		} else {
			d.dropped = append(d.dropped, name)
		}
	}
	slices.Sort(d.kept)
	props, _ := d.read(header, spare)
	return props
}

// Dropped reports whether the last header had a name that was not kept.
func (d *Decoder) Dropped() bool { return len(d.dropped) > 0 }

func (d *Decoder) read(header nats.Header, spare int) (props xqueue.Properties, same bool) {
	for _, name := range d.dropped {
		if _, present := header[name]; !present {
			return nil, false
		}
	}
	props = make(xqueue.Properties, 0, len(d.kept)+spare)
	for _, name := range d.kept {
		values, present := header[name]
		if !present {
			return nil, false
		}
		for _, value := range values {
			props = append(props, xqueue.Property{Name: name, Value: value})
		}
	}
	return props, true
}

// CheckHeader returns an error for a received message whose headers were
// malformed. The client hands it over as if it had none; only its size tells.
func CheckHeader(m *nats.Msg) error {
	if m.Header == nil && m.Size() > len(m.Subject)+len(m.Reply)+len(m.Data) {
		return errors.New("its NATS headers are malformed")
	}
	return nil
}

// IsNoResponders reports whether a reply is the server's word that nobody
// subscribes to the subject of the request.
func IsNoResponders(m *nats.Msg) bool {
	if len(m.Data) > 0 || m.Header.Get(statusHeader) != noRespondersStatus {
		return false
	}
	for name := range m.Header {
		if name != statusHeader && !IsServerHeader(name) {
			return false
		}
	}
	return true
}

const statusHeader, noRespondersStatus = "Status", "503"
