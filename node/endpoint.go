package node

import (
	"context"
	"log/slog"
	"sync/atomic"

	"qflow/internal/config"
	"qflow/xqueue"
)

// A Class is a kind of receiver or persister that a flow file may name as its
// ClassName. The subpackages have one or more each, so a program links only
// the outside systems that it passes to the flow.
type Class struct {
	// Names are its ClassName, then any others that mean the same.
	Names []string
	// Exactly one of these is set. It returns fresh settings, with no side effect.
	NewReceiver  func() ReceiverSettings
	NewPersister func() PersisterSettings
}

// Settings are the config of one endpoint.
type Settings interface {
	// Declare states its keys, besides Name, ClassName and LinkName.
	Declare(*config.Keys)
	// Traits is called once the keys are decoded.
	Traits() Traits
}

// Traits are what a flow must know of an endpoint to check it against the
// rulesets, offline.
type Traits struct {
	// Replies is "json", "xml" or "text" if every reply has that format.
	Replies string
	// StatementField is the property, or "body", that it runs as a statement.
	StatementField string
	// Immediate says that it ends each delivery within Consume.
	Immediate bool
	// MayLoseReplies says that a request may never be answered.
	MayLoseReplies bool
	// Unconfirmed says that it calls a message handled which may have reached nobody.
	Unconfirmed bool
	// Durable says of a receiver that nobody hears its results, and that a
	// message which has ended is gone for good.
	Durable bool
}

// ReceiverSettings open a [Receiver].
type ReceiverSettings interface {
	Settings
	// Open returns once messages are being taken and given to the intake. The
	// context bounds only the opening.
	Open(context.Context, *Env, Intake) (Receiver, error)
}

// PersisterSettings open a [Persister].
type PersisterSettings interface {
	Settings
	// Open does not fail for a back end that is merely down. The context bounds
	// only the opening.
	Open(context.Context, *Env) (Persister, error)
}

// An Intake is where a receiver's messages enter the flow.
type Intake interface {
	// Put sends in a delivery that has its Message and Source. It does not
	// block: without room the delivery ends at once, as overload.
	Put(*xqueue.Delivery)
	// Room is how many messages may be in the flow at once from this receiver
	// with none of them refused or kept waiting by the first node.
	Room() int
	// Reject routes a delivery to the first node's failure link, unprocessed.
	Reject(d *xqueue.Delivery, cause error)
}

// A Receiver brings messages into a flow, and tells their senders how they ended.
type Receiver interface {
	// Stop returns once it will put no more into the flow, or when the context
	// ends. Those in the flow still end, and their senders hear of it.
	Stop(context.Context) error
	// Close is called when they have all ended.
	Close() error
}

// A Recaller is a [Receiver] whose senders can wait for another process.
type Recaller interface {
	// Recall cancels all its deliveries. It is called after Stop, when their
	// time is up, and before the flow would fail them or cut them short.
	Recall()
}

// A Persister takes a link's messages out of the flow. It ends each with
// [xqueue.Delivery.Answer], Handled or Fail.
type Persister interface {
	xqueue.Consumer
	// Close is called when every delivery has ended or been cancelled.
	Close() error
}

// Env is what an endpoint is given when it opens.
type Env struct {
	Flow, Name, LinkName string
	// Dir is the folder of the flow file. Relative paths in a flow start there.
	Dir  string
	NATS NATSSettings
	// Local says that the callers are the operator's own, so that a failure may
	// quote a back end's words.
	Local  bool
	Log    *slog.Logger
	Budget *xqueue.Budget

	// Late counts replies that came for no open request, and Dropped the
	// messages that a client library lost.
	Late, Dropped atomic.Int64
}

// NATSSettings are the NATS section of a flow file.
type NATSSettings struct {
	URI, Token, Username, Password                 string
	CredsFile, NKeyFile, CAFile, CertFile, KeyFile string
}

// Declare states the keys of the section.
func (s *NATSSettings) Declare(k *config.Keys) {
	config.Key(k, "URI", &s.URI, config.String, "The server, or several with commas, as nats://host:4222.").Secret()
	config.Key(k, "Token", &s.Token, config.String, "A token to log in with.").Secret()
	config.Key(k, "Username", &s.Username, config.String, "A user to log in as.")
	config.Key(k, "Password", &s.Password, config.String, "That user's password.").Secret()
	config.Key(k, "CredsFile", &s.CredsFile, config.String, "A file with a user JWT and its seed.")
	config.Key(k, "NKeyFile", &s.NKeyFile, config.String, "A file with an NKey seed.")
	config.Key(k, "CAFile", &s.CAFile, config.String, "The certificates that the server's must be signed by, in PEM.")
	config.Key(k, "CertFile", &s.CertFile, config.String, "A client certificate, in PEM.")
	config.Key(k, "KeyFile", &s.KeyFile, config.String, "The key of that certificate, in PEM.")
	k.Part()
	k.Check(func(d *config.Decoder, pos config.Pos) {
		if (s.CertFile == "") != (s.KeyFile == "") {
			d.Errorf(pos, "CertFile and KeyFile go together: give both")
		}
	})
}
