package flow

import (
	"fmt"

	"qflow/internal/config"
	"qflow/node"
	"qflow/xqueue"
)

// A graph is a flow's nodes, joined by their links. Live runs and replay
// differ only in its clock, and in what stands behind the other links.
type graph struct {
	nodes []*node.Node
	// entries are the links on which a message can enter, by name.
	entries map[string]*xqueue.Link
	first   *xqueue.Link
}

// wire builds the graph. Outside gives the consumer, or nil, of a link that no
// node takes from; final says whether the link is a done, failure or nohit exit.
func (f *Flow) wire(o node.Options, outside func(link string, final bool) xqueue.Consumer) *graph {
	g := &graph{entries: map[string]*xqueue.Link{}}
	type outLink struct {
		*xqueue.Link
		final bool
	}
	var outLinks []outLink
	for _, spec := range f.nodes {
		o.Links = make([]*xqueue.Link, len(spec.OutLinks))
		for i, out := range spec.OutLinks {
			o.Links[i] = &xqueue.Link{Name: out.Name.Value, RCField: spec.RCField}
			outLinks = append(outLinks, outLink{o.Links[i], i < node.FirstCollectible})
		}
		n := node.New(spec, o)
		g.nodes = append(g.nodes, n)
		g.entries[spec.LinkName.Value] = &xqueue.Link{Name: spec.LinkName.Value, RCField: spec.RCField, Consumer: n}
	}
	for _, link := range outLinks {
		if entry := g.entries[link.Name]; entry != nil {
			link.Consumer = entry.Consumer
		} else {
			link.Consumer = outside(link.Name, link.final)
		}
	}
	for _, p := range f.persisters {
		name := p.link.Value
		g.entries[name] = &xqueue.Link{Name: name, RCField: xqueue.DefaultRCField, Consumer: outside(name, true)}
	}
	g.first = g.entries[f.firstLink()]
	return g
}

// entry finds the link of that name, or for "" the first node's input.
func (g *graph) entry(name string) (*xqueue.Link, error) {
	if name == "" {
		return g.first, nil
	}
	if link := g.entries[name]; link != nil {
		return link, nil
	}
	return nil, fmt.Errorf("no node or persister takes from link %.100q; %s", name, config.Suggest(name, sortedKeys(g.entries)))
}

// enter puts a new message on a link. One that meets no node counts as a bypass.
func enter(link *xqueue.Link, d *xqueue.Delivery) {
	if _, toNode := link.Consumer.(*node.Node); !toNode {
		d.Outcome = xqueue.Bypass
	}
	link.Put(d)
}
