// Package job stores jobs in JetStream. docs/job-format.md describes the format.
//
// A job is one subject of one stream: its journal. Every entry is appended on
// the condition that it follows the entry which its writer last saw, and
// carries a [Head] that says all of where the job stands. So the last entry is
// the job's state, and of two writers only one succeeds.
package job

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/nats-io/nats.go"

	"qflow/internal/journal"
	"qflow/internal/natswire"
	"qflow/ruleset"
)

const (
	streamName    = "QFLOW_JOBS"
	bucketName    = "QFLOW_JOBS"
	journalPrefix = natswire.OwnPrefix + "jobs.journal."
	ownerPrefix   = natswire.OwnPrefix + "jobs.owner."

	formatHeader = "Qflow-Format"
	headHeader   = "Qflow-Head"
	// format changes with anything that an earlier version would misread.
	format = "1"
)

// A State is where a job stands.
type State string

// The states.
const (
	Queued  State = "queued"
	Running State = "running"
	Done    State = "done"
	Failed  State = "failed"
	Killed  State = "killed"
	// Deleted is that of a job whose entries are being removed.
	Deleted State = "deleted"
	// Unreadable is never stored. It stands for a head that this version cannot read.
	Unreadable State = "unreadable"
)

// Finished reports whether the job has a result.
func (s State) Finished() bool { return s == Done || s == Failed || s == Killed }

// Open reports whether the job has yet to finish.
func (s State) Open() bool { return s == Queued || s == Running }

// A Status is what people are told of a job.
type Status struct {
	ID                  string
	State               State
	Flow, Node, Ruleset string
	// Run counts from 1, and goes up with each retry of the job.
	Run int
	// The tally is that of the leaves known so far. InFlight of them are out.
	journal.Tally
	InFlight int

	Submitted time.Time
	Started   time.Time `json:",omitzero"`
	Ended     time.Time `json:",omitzero"`
	// RetryAt is when a job that failed, and is queued again, may start.
	RetryAt time.Time `json:",omitzero"`
	// Daemon is the host and process that runs it, or last did.
	Daemon string `json:",omitempty"`
	Error  string `json:",omitempty"`
}

// Took is how long the job ran, or has been running.
func (s *Status) Took() time.Duration {
	switch {
	case s.Started.IsZero():
		return 0
	case s.Ended.IsZero():
		return time.Since(s.Started)
	}
	return s.Ended.Sub(s.Started)
}

// A Head is the part of a journal's entry that describes the whole job.
type Head struct {
	Status
	// Key tells the job from an earlier one of the same ID.
	Key string
	// Entry counts the journal's entries from 1, so that a gap shows.
	Entry int
	// Holds is what the entry's body has.
	Holds content `json:",omitempty"`
	// First is the sequence of the submission, and Order that of the entry that
	// put the job in line. In those entries themselves they are 0.
	First, Order uint64
	// Owner is the id of the coordinator that may append, while there is one.
	Owner string `json:",omitempty"`

	Concurrency int
	History     ruleset.History
	// Retries counts the automatic ones since the job was put in line.
	Retries int `json:",omitempty"`
	// Takeovers counts the owners in a row that went silent without storing a task.
	Takeovers int `json:",omitempty"`
	// The TimeToLive of this run counts from Since.
	Since      time.Time
	TimeToLive time.Duration `json:",omitempty"`
	// Roots is the number of tasks on the first level, once that is known.
	Roots int

	// Sequence and Time are the stream's, for this entry.
	Sequence uint64    `json:"-"`
	Time     time.Time `json:"-"`
}

// content is what an entry's body may have.
type content string

const (
	nothing     content = ""
	aSubmission content = "submission"
	someTasks   content = "tasks"
	aResult     content = "result"
	longestID           = 128
)

// Expired reports whether the run's TimeToLive has passed.
func (h *Head) Expired() bool { return h.TimeToLive > 0 && time.Since(h.Since) >= h.TimeToLive }

// TaskRoot begins the ids of the job's tasks, and is followed by a slash.
func (h *Head) TaskRoot() string { return h.ID + "~" + h.Key }

// next is the head of the entry that follows.
func (h Head) next(holds content) Head {
	h.Entry++
	h.Holds = holds
	return h
}

// stored notes where the stream put the entry.
func (h *Head) stored(sequence uint64, at time.Time) {
	h.Sequence, h.Time = sequence, at
	if h.First == 0 {
		h.First = sequence
	}
	if h.Order == 0 {
		h.Order = sequence
	}
}

// finish makes it the head of a job that has ended.
func (h *Head) finish(state State, cause string) {
	h.State, h.Error, h.Ended, h.Owner, h.InFlight, h.RetryAt = state, cause, now(), "", 0, time.Time{}
}

// requeue makes it the head of the next run, which may start then.
func (h *Head) requeue(at time.Time) {
	h.State, h.Owner, h.InFlight, h.Failed, h.Ended, h.Since = Queued, "", 0, 0, time.Time{}, at
	h.Run, h.Takeovers = h.Run+1, 0
}

func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

func (h *Head) header() (nats.Header, error) {
	text, err := json.Marshal(h)
	return nats.Header{formatHeader: {format}, headHeader: {string(text)}}, err
}

// parseHead gives the state [Unreadable], and says why, for an entry that it cannot read.
func parseHead(subject string, header nats.Header, sequence uint64, at time.Time) Head {
	var h Head
	err := json.Unmarshal([]byte(header.Get(headHeader)), &h)
	switch stored := header.Get(formatHeader); {
	case stored != format:
		err = fmt.Errorf("it is stored in format %.20q, and this qflow reads format %s: use a newer one", stored, format)
	case err != nil:
		err = fmt.Errorf("its head is damaged: %w", err)
	case !h.State.Open() && !h.State.Finished() && h.State != Deleted,
		subjectOf(h.ID) != subject || h.Run < 1 || h.Roots < 0 || h.Roots > ruleset.MaxRequests:
		err = errors.New("its head is damaged")
	}
	if err != nil {
		id, _ := url.PathUnescape(strings.TrimPrefix(subject, journalPrefix)) // "" serves for a foreign subject
		h = Head{Status: Status{ID: id, State: Unreadable, Error: err.Error()}}
	}
	h.stored(sequence, at)
	return h
}

// NewID returns an id that no other job has.
func NewID() string { return IDFor(rand.Text()) }

// IDFor returns the id of the job that a message with this identity becomes.
func IDFor(identity string) string {
	hash := sha256.Sum256([]byte(identity))
	return strings.ToLower(base32.StdEncoding.EncodeToString(hash[:])[:20])
}

// CheckID returns an error for a text that cannot be the id of a job.
func CheckID(id string) error {
	odd := func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }
	if id == "" || len(id) > longestID || !utf8.ValidString(id) || strings.ContainsFunc(id, odd) {
		return fmt.Errorf("a job's id has 1 to %d bytes of printable text without spaces, which %.40q has not", longestID, id)
	}
	return nil
}

// subjectOf escapes an id so that it is one plain token.
func subjectOf(id string) string {
	return journalPrefix + strings.ReplaceAll(url.QueryEscape(id), ".", "%2E")
}
