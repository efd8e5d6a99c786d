package ruleset

import (
	"fmt"
	"strings"

	"qflow/internal/jsonpath"
	"qflow/xqueue"
)

// severalTasks, as the value of Qflow-Map, means that the body is an array of
// {"Task": name, "Items": [...]}.
const severalTasks = "*"

// A tree holds the children that one reply asks for.
type tree struct {
	*jsonItems
	parentLink int
	names      []string
	// nameOf gives each item's index in names; it is nil if all have the first.
	nameOf []uint32
	// The link and the properties are those of the children of names[current].
	current, link int
	properties    xqueue.Properties
}

// Children prepares the sub-requests that a reply with Qflow-Map asks for,
// which may be none. The caller checks the depth.
func (r *Rule) Children(parent Request, reply xqueue.Message) (Plan, error) {
	t := &tree{parentLink: parent.Link, current: -1}
	if err := t.read(reply); err != nil {
		return Plan{}, fmt.Errorf("cannot read the tasks of a reply with %s: %w", xqueue.MapProperty, err)
	}
	return Plan{rule: r, copy: xqueue.Message{Properties: parent.Properties}, items: t, tree: t, len: t.len()}, nil
}

func (t *tree) read(reply xqueue.Message) (err error) {
	var array string
	if t.jsonItems, array, err = splitJSON(root, reply.Body); err != nil {
		return err
	}
	if array[0] != '[' {
		return fmt.Errorf("want a JSON array, not %.40q", array)
	}
	t.held = len(reply.Body)
	if name := reply.Properties.Get(xqueue.MapProperty); name != severalTasks {
		t.names = []string{name}
	} else if err := t.ungroup(); err != nil {
		return err
	}
	if t.len() > MaxRequests {
		return errTooMany
	}
	return nil
}

var (
	taskPath, _  = jsonpath.Parse("Task")
	itemsPath, _ = jsonpath.Parse("Items")
)

// ungroup replaces each {"Task", "Items"} by its items.
func (t *tree) ungroup() error {
	groups := t.spans
	t.spans = nil
	for _, at := range groups {
		group := t.doc[at.start:at.end]
		name, _ := taskPath.Get(group)
		list, err := itemsPath.Scan(group, nil, func(item *jsonpath.Record) {
			t.add(int(at.start)+item.Start, int(at.start)+item.End)
			t.nameOf = append(t.nameOf, uint32(len(t.names)))
		})
		if err != nil || !strings.HasPrefix(name, `"`) || !strings.HasPrefix(list.Raw, "[") {
			return fmt.Errorf(`under %q each element must be {"Task": name, "Items": [...]}, not %.40q`, severalTasks, group)
		}
		t.names = append(t.names, jsonpath.Text(name))
	}
	return nil
}

func (t *tree) size() int { return t.jsonItems.size() + 16*cap(t.names) + 4*cap(t.nameOf) }

func (p *Plan) child(i int) Request {
	t, index := p.tree, 0
	if t.nameOf != nil {
		index = int(t.nameOf[i])
	}
	// Neighbours mostly have one name, and share their properties.
	if index != t.current {
		name := t.names[index]
		t.current, t.link = index, t.parentLink
		t.properties = p.copy.Properties.With(xqueue.Property{Name: xqueue.TaskProperty, Value: name})
		if link, listed := p.rule.mapLinks[name]; listed {
			t.link = link
		}
	}
	item := t.at(i)
	return Request{xqueue.Message{Properties: t.properties, Body: item}, t.link, item}
}
