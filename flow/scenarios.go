package flow

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"path/filepath"

	"qflow/aggregate"
	"qflow/internal/config"
	"qflow/internal/scenario"
)

// ReplayOptions say how scenarios are replayed.
type ReplayOptions struct {
	// Flow is the path of a flow that stands in for the one that a scenario
	// names at its top. A file of JSON Lines needs it.
	Flow string
	// Reducers are as in [Options].
	Reducers map[string]aggregate.Func
	// Log gets what the nodes log. If it is nil, that is dropped.
	Log *slog.Logger
}

// A Replayed case tells what happened, and how that differs from what it expects.
type Replayed struct {
	script     *scenario.Case
	transcript *scenario.Transcript
}

// Name is that of the case, or else its place in its file.
func (r Replayed) Name() string { return r.script.Title() }

// Result is the message as it ended.
func (r Replayed) Result() Result { return r.transcript.Result }

// Checked reports whether the case has an Expect.
func (r Replayed) Checked() bool { return r.script.Expect != nil }

// Differences has a text for each expectation that is not met.
func (r Replayed) Differences() []string { return r.script.Expect.Differences(r.transcript) }

// Timeline has a line for each sub-request, each reply and the ending.
func (r Replayed) Timeline() []string { return r.transcript.Timeline() }

// AppendJSON appends the case's result line, with its Name, At and Requests.
func (r Replayed) AppendJSON(dst []byte) []byte { return r.transcript.AppendJSON(dst, r.Name()) }

// Replay runs the cases of a scenario file through the real nodes, fresh for
// each case, in virtual time. It touches no service, and needs none of the
// endpoints' classes or variables. An error is a fault in the file or its flow;
// the cases that it does not affect still run.
func Replay(path string, o ReplayOptions) iter.Seq2[Replayed, error] {
	return func(yield func(Replayed, error) bool) {
		log := cmp.Or(o.Log, slog.New(slog.DiscardHandler))
		flows := flowCache{options: Options{Reducers: o.Reducers}, loaded: map[flowKey]*Flow{}}
		for script, err := range scenario.Read(path) {
			var f *Flow
			if err == nil {
				f, err = flows.of(script, o.Flow)
			}
			r := Replayed{script: script}
			if f != nil {
				r.transcript, err = f.play(script, log)
			}
			if (f != nil || err != nil) && !yield(r, err) {
				return
			}
		}
	}
}

// A flowCache loads each flow of a scenario once.
type flowCache struct {
	options Options
	loaded  map[flowKey]*Flow // nil for one whose error has been given
}

type flowKey struct {
	path   string
	inline config.Value
}

// of returns the flow of a case. It gives the error of a flow only once, and after that neither.
func (c *flowCache) of(script *scenario.Case, override string) (*Flow, error) {
	key := flowKey{inline: script.Flow}
	if override != "" && !script.OwnFlow {
		key = flowKey{path: override}
	} else if script.Flow.Kind() == config.StringKind {
		key = flowKey{path: config.Resolve(filepath.Dir(script.Flow.Pos().File()), script.Flow.Text())}
	}
	if f, seen := c.loaded[key]; seen {
		return f, nil
	}
	if script.OwnFlow && key.path == "" { // no other case has it
		defer delete(c.loaded, key)
	}
	c.loaded[key] = nil
	var d config.Decoder
	file := key.inline
	if key.path != "" {
		var err error
		if file, err = d.ReadFile(key.path); err != nil {
			return nil, script.Fault(fmt.Errorf("cannot read its flow: %w", err))
		}
	} else if file.Kind() == config.Absent {
		return nil, script.Fault(errors.New("there is no flow to replay: add a Flow key, or pass --flow"))
	}
	f, err := decode(&d, file, c.options, nodesOnly)
	c.loaded[key] = f
	return f, err
}
