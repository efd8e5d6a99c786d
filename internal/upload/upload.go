// Package upload carries the body of a job's submission past a server's
// max_payload, through the object store.
package upload

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/blob"
	"qflow/xqueue"
)

// Header names the object that holds a submission's body.
const Header = "Qflow-Upload"

// ErrThroughStream refuses such a submission: the stream might keep it for longer than the bucket keeps its body.
var ErrThroughStream = fmt.Errorf("%w: a submission above the server's max_payload needs a NATSReceiver, not a stream", xqueue.ErrTooLarge)

// bucket forgets what no daemon came for.
var bucket = blob.Config{Bucket: "QFLOW_UPLOADS", MaxAge: time.Hour}

// Send returns a message that fits, having stored its body if need be.
func Send(ctx context.Context, js jetstream.JetStream, m xqueue.Message) (xqueue.Message, error) {
	if blob.Fits(js.Conn(), m.Size()) {
		return m, nil
	}
	name := rand.Text()
	err := blob.New(js, bucket).Put(ctx, name, m.Body)
	return xqueue.Message{Properties: m.Properties.With(xqueue.Property{Name: Header, Value: name})}, err
}

// Take returns a stored body, and removes it.
func Take(ctx context.Context, conn *nats.Conn, name string) ([]byte, error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	store := blob.New(js, bucket)
	body, err := store.Get(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("the submission's body: %w", err)
	}
	_ = store.Delete(ctx, name) // else it expires
	return body, nil
}
