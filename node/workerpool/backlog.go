package workerpool

import "slices"

// A backlog holds the tasks that wait to be handed over, in order.
type backlog struct {
	ahead, behind []*task
	// dead counts the cancelled tasks that are still in the lists.
	dead int
}

func (b *backlog) len() int { return len(b.ahead) + len(b.behind) - b.dead }

func (b *backlog) add(t *task, ahead bool) {
	if ahead {
		b.ahead = append(b.ahead, t)
	} else {
		b.behind = append(b.behind, t)
	}
}

// first returns the next task, or nil.
func (b *backlog) first() *task {
	for b.len() > 0 {
		if t := (*b.front())[0]; t.place == inBacklog {
			return t
		}
		b.pop()
		b.dead--
	}
	return nil
}

func (b *backlog) front() *[]*task {
	if len(b.ahead) > 0 {
		return &b.ahead
	}
	return &b.behind
}

func (b *backlog) pop() {
	list := b.front()
	(*list)[0], *list = nil, (*list)[1:]
}

func (b *backlog) cancelled() {
	if b.dead++; b.dead > b.len() {
		dead := func(t *task) bool { return t.place != inBacklog }
		*b = backlog{ahead: slices.DeleteFunc(b.ahead, dead), behind: slices.DeleteFunc(b.behind, dead)}
	}
}
