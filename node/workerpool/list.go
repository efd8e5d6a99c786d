package workerpool

import (
	"cmp"
	"slices"
	"sync"

	"qflow/node/natsio"
)

// A Worker is a live worker, as of its last report. Its numbers cover the tasks of all daemons.
type Worker struct {
	Pool, ID, Host   string
	Concurrency      int
	Running, Waiting int
	Done, Failed     uint64
	// Leaving says that it is finishing its last tasks.
	Leaving bool
}

// openPools has each open *pool as a key.
var openPools sync.Map

// Workers lists the live workers of the pools that are open on a hub, by pool and id.
func Workers(hub *natsio.Hub) []Worker {
	var workers []Worker
	for key := range openPools.Range {
		if p := key.(*pool); p.hub == hub {
			workers = p.appendWorkers(workers)
		}
	}
	order := func(a, b Worker) int { return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.ID, b.ID)) }
	slices.SortFunc(workers, order)
	// Several links may lead to one pool.
	return slices.CompactFunc(workers, func(a, b Worker) bool { return order(a, b) == 0 })
}

func (p *pool) appendWorkers(workers []Worker) []Worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.ring {
		s := &m.status
		workers = append(workers, Worker{string(p.name), m.id, s.Host, s.Concurrency, s.Running, s.Waiting, s.Done, s.Failed, s.Leaving})
	}
	return workers
}
