// Package blob keeps values that are too large for one NATS message in the
// JetStream object store.
package blob

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/await"
	"qflow/internal/streams"
	"qflow/xqueue"
)

const (
	// MaxSize leaves room for properties beside the largest body.
	MaxSize   = 2 * xqueue.MaxBody
	chunkSize = 512 << 10
	// patience is how long a call tries again, which outlasts an election.
	patience = 30 * time.Second
	pause    = 250 * time.Millisecond
	// A try is given up after tryTime, and a second more for each slowRate bytes.
	tryTime  = 5 * time.Second
	slowRate = 2 << 20
	// staleReads is how often a replica that lags may deny that a value exists.
	staleReads = 4
)

// ErrNotFound says that no value has the name.
var ErrNotFound = jetstream.ErrObjectNotFound

// Config describes a bucket. One that exists is used as it is.
type Config struct {
	Bucket string
	// Replicas of 0 is three on a cluster that can hold them, else one.
	Replicas int
	// MaxAge removes what its writer never deleted; 0 keeps values for ever.
	MaxAge time.Duration
}

// A Store is one bucket. It is safe for concurrent use. Its calls ride out a
// server restart or an election, and fail after 30 seconds without a server.
type Store struct {
	js     jetstream.JetStream
	config Config

	mu      sync.Mutex
	objects jetstream.ObjectStore
}

// New touches no server: the bucket is created for the first value.
func New(js jetstream.JetStream, config Config) *Store { return &Store{js: js, config: config} }

// Fits reports whether one message can carry so many bytes, with room left for
// a few headers.
func Fits(conn *nats.Conn, size int) bool { return size <= Room(conn) }

// Room is the largest size that [Fits].
func Room(conn *nats.Conn) int {
	const headers = 512
	return max(int(conn.MaxPayload())-headers, headers)
}

// Put stores a value, replacing any of that name. A full bucket gives an error
// that wraps [xqueue.ErrOverload].
func (s *Store) Put(ctx context.Context, name string, value []byte) error {
	if len(value) > MaxSize {
		return fmt.Errorf("%w: %d bytes are above the limit of %d for a stored value", xqueue.ErrTooLarge, len(value), MaxSize)
	}
	return s.retry(ctx, "store", len(value), true, func(try context.Context, objects jetstream.ObjectStore) error {
		return s.write(ctx, try, objects, name, value)
	})
}

// write stores an object chunk by chunk, each confirmed before the next, and its
// entry last. The client's own Put is not safe in an election: it sends a chunk
// again from a buffer that has been reused, and reports success.
//
// It stops between chunks when ctx ends, and has until try ends to remove them.
func (s *Store) write(ctx, try context.Context, objects jetstream.ObjectStore, name string, value []byte) error {
	old, err := objects.GetInfo(try, name)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	digest := sha256.New()
	info := jetstream.ObjectInfo{ObjectMeta: jetstream.ObjectMeta{Name: name}, Bucket: s.config.Bucket, NUID: rand.Text(), Size: uint64(len(value))}
	for chunk := range slices.Chunk(value, min(chunkSize, Room(s.js.Conn()))) {
		if err = ctx.Err(); err == nil {
			_, err = s.js.Publish(try, s.chunks(&info), chunk)
		}
		if err != nil {
			_ = s.purge(try, s.chunks(&info))
			return err
		}
		digest.Write(chunk)
		info.Chunks++
	}
	info.Digest = jetstream.GetObjectDigestValue(digest)
	entry := &nats.Msg{Subject: s.entry(name), Header: nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}}
	if entry.Data, err = json.Marshal(info); err != nil {
		return err
	}
	// After any error but a refusal the entry may be in, and needs its chunks.
	if _, err = s.js.PublishMsg(try, entry); streams.Refused(err) {
		_ = s.purge(try, s.chunks(&info))
	} else if err == nil && old != nil {
		_ = s.purge(try, s.chunks(old))
	}
	return err
}

func (s *Store) chunks(info *jetstream.ObjectInfo) string {
	return "$O." + s.config.Bucket + ".C." + info.NUID
}

func (s *Store) entry(name string) string {
	return "$O." + s.config.Bucket + ".M." + base64.URLEncoding.EncodeToString([]byte(name))
}

func (s *Store) purge(ctx context.Context, subject string) error {
	stream, err := s.js.Stream(ctx, "OBJ_"+s.config.Bucket)
	if err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSubject(subject))
}

// Get returns a value, checked against its digest, or an error that wraps [ErrNotFound].
func (s *Store) Get(ctx context.Context, name string) (value []byte, err error) {
	err = s.retry(ctx, "read", 0, false, func(try context.Context, objects jetstream.ObjectStore) error {
		info, err := objects.GetInfo(try, name)
		if err != nil {
			return err
		}
		if info.Size > MaxSize {
			return fmt.Errorf("%w: it has %d bytes, above the limit of %d", xqueue.ErrTooLarge, info.Size, MaxSize)
		}
		read, cancel := context.WithTimeout(ctx, timeFor(int(info.Size)))
		defer cancel()
		object, err := objects.Get(read, name)
		if err != nil {
			return err
		}
		defer object.Close()
		buffer := bytes.NewBuffer(make([]byte, 0, info.Size+bytes.MinRead))
		_, err = buffer.ReadFrom(io.LimitReader(object, MaxSize+1))
		value = buffer.Bytes()
		return err
	})
	return value, err
}

// Delete removes a value without a trace. One that is not there is no error.
func (s *Store) Delete(ctx context.Context, name string) error {
	return s.retry(ctx, "delete", 0, false, func(try context.Context, objects jetstream.ObjectStore) error {
		// The store's own Delete would leave a marker for ever.
		info, err := objects.GetInfo(try, name, jetstream.GetObjectInfoShowDeleted())
		if err != nil {
			return err
		}
		if err := s.purge(try, s.chunks(info)); err != nil {
			return err
		}
		return s.purge(try, s.entry(name))
	})
}

// DeleteAll removes the values whose names begin with a prefix.
func (s *Store) DeleteAll(ctx context.Context, prefix string) error {
	var all []*jetstream.ObjectInfo
	err := s.retry(ctx, "delete", 0, false, func(try context.Context, objects jetstream.ObjectStore) (err error) {
		if all, err = objects.List(try); errors.Is(err, jetstream.ErrNoObjectsFound) {
			return nil
		}
		return err
	})
	for _, info := range all {
		if err == nil && strings.HasPrefix(info.Name, prefix) {
			err = s.Delete(ctx, info.Name)
		}
	}
	return err
}

func timeFor(size int) time.Duration { return tryTime + time.Duration(size/slowRate)*time.Second }

func (s *Store) retry(ctx context.Context, verb string, size int, create bool, do func(context.Context, jetstream.ObjectStore) error) error {
	giveUp := time.Now().Add(patience)
	for tries := 1; ; tries++ {
		err := s.try(ctx, size, create, do)
		switch {
		case err == nil, verb == "delete" && errors.Is(err, ErrNotFound):
			return nil
		case streams.Refused(err), errors.Is(err, xqueue.ErrTooLarge), errors.Is(err, ErrNotFound) && tries >= staleReads,
			s.js.Conn().IsClosed(), time.Now().After(giveUp):
			return fmt.Errorf("cannot %s a large value in the bucket %s: %w", verb, s.config.Bucket, err)
		}
		if err := await.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func (s *Store) try(ctx context.Context, size int, create bool, do func(context.Context, jetstream.ObjectStore) error) error {
	// The try outlives its caller a little, to remove the chunks that it wrote.
	try, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeFor(size))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })()
	objects, err := s.open(try, create)
	if err != nil {
		return err
	}
	if err = do(try, objects); err == nil {
		return nil
	}
	s.mu.Lock()
	s.objects = nil // the bucket may be gone
	s.mu.Unlock()
	if streams.Refused(err) {
		return streams.Explain(err)
	}
	return err
}

func (s *Store) open(ctx context.Context, create bool) (jetstream.ObjectStore, error) {
	s.mu.Lock()
	objects := s.objects
	s.mu.Unlock()
	if objects != nil {
		return objects, nil
	}
	objects, err := s.js.ObjectStore(ctx, s.config.Bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		if !create {
			return nil, ErrNotFound
		}
		objects, err = streams.Replicated(s.js.Conn(), s.config.Replicas, func(replicas int) (jetstream.ObjectStore, error) {
			return s.js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: s.config.Bucket, TTL: s.config.MaxAge, Replicas: replicas})
		})
	}
	if errors.Is(err, jetstream.ErrBucketExists) { // another process was quicker
		objects, err = s.js.ObjectStore(ctx, s.config.Bucket)
	}
	if err != nil {
		return nil, streams.Explain(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects = objects
	return objects, nil
}
