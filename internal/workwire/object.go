package workwire

import (
	"context"
	"errors"
	"fmt"

	"qflow/internal/blob"
	"qflow/internal/streams"
	"qflow/xqueue"
)

// stored is the verb of the one record in an object.
const stored Verb = "message"

// Store puts a message that is larger than room into the bucket, and returns the object's name.
func Store(ctx context.Context, bucket *blob.Store, m xqueue.Message, room int) (string, error) {
	if err := xqueue.CheckBodySize(len(m.Body)); err != nil {
		return "", err
	}
	name := NewID()
	err := bucket.Put(ctx, name, (&Content{Message: m}).append(make([]byte, 0, m.Size()+Overhead), stored, Version))
	if errors.Is(err, streams.ErrNoJetStream) {
		err = fmt.Errorf("%w: %d bytes do not fit a message of %d, and %w", xqueue.ErrTooLarge, m.Size(), room, streams.ErrNoJetStream)
	}
	return name, err
}

// Fetch returns the message that an object stands for.
func Fetch(ctx context.Context, bucket *blob.Store, name string) (xqueue.Message, error) {
	value, err := bucket.Get(ctx, name)
	if err != nil {
		return xqueue.Message{}, err
	}
	r := Reader{rest: value}
	if !r.Next() || r.Verb != stored || r.Number != Version {
		return xqueue.Message{}, fmt.Errorf("the object %.64q is not a message of version %d", name, Version)
	}
	content, err := r.content(0, 2)
	return content.Message, err
}
