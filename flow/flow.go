// Package flow turns a flow file into a running engine: live, or in
// replay under virtual time. It is the API for embedding qflow.
//
// A program links only the outside systems that it imports: it passes their
// classes, from the subpackages of node, in [Options].
package flow

import (
	"path/filepath"
	"slices"

	"qflow/aggregate"
	"qflow/internal/config"
	"qflow/node"
	"qflow/xqueue"
)

// Options say what a flow file may name, beyond what is built in.
type Options struct {
	// Classes are the kinds of receiver and persister.
	Classes []node.Class
	// Reducers are the program's own reductions, by their Operation name.
	Reducers map[string]aggregate.Func
}

// A Flow is a checked flow file. It holds nothing open, and may be started or
// replayed any number of times.
type Flow struct {
	name       string
	dir        string
	nats       node.NATSSettings
	receivers  []*endpoint
	nodes      []*node.Spec
	persisters []*endpoint
	attached   map[string]attachment
	notes      []string
}

// Load reads and checks a flow file, touching no service. Its error has a line
// for each fault, which begins with its file, line and column, and says how to mend it.
func Load(path string, o Options) (*Flow, error) {
	var d config.Decoder
	file, err := d.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return decode(&d, file, o, withEndpoints)
}

// Parse is [Load] for a flow in memory. Name stands for its path.
func Parse(name string, content []byte, o Options) (*Flow, error) {
	var d config.Decoder
	return decode(&d, d.Parse(name, 1, content), o, withEndpoints)
}

func decode(d *config.Decoder, file config.Value, o Options, depth reading) (*Flow, error) {
	f := &Flow{dir: filepath.Dir(file.Pos().File()), attached: map[string]attachment{}}
	if file.Kind() != config.Absent {
		(&loader{flow: f, options: o, reading: depth}).load(d, file)
		f.check(d)
	}
	if err := d.Err(); err != nil {
		return nil, err
	}
	f.notes = d.Notes()
	return f, nil
}

// Name is the flow's Name, or else that of its file.
func (f *Flow) Name() string { return f.name }

// Notes are the things that load, but that the flow's author should know of.
func (f *Flow) Notes() []string { return slices.Clone(f.notes) }

// firstLink is where a message goes that names no link.
func (f *Flow) firstLink() string {
	if len(f.nodes) > 0 {
		return f.nodes[0].LinkName.Value
	}
	return f.persisters[0].link.Value
}

// Message and Result are those of package xqueue.
type (
	Message = xqueue.Message
	Result  = xqueue.Result
)
