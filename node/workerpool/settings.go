// Package workerpool has the WorkerPool persister, which hands a link's
// messages to workers that join and leave at will.
package workerpool

import (
	"context"
	"time"

	"qflow/internal/config"
	"qflow/internal/workwire"
	"qflow/node"
	"qflow/node/execio"
	"qflow/node/natsio"
	"qflow/worker"
)

// Classes returns the class WorkerPool, whose pools use the hub's connection.
func Classes(hub *natsio.Hub) []node.Class {
	return []node.Class{{Names: []string{"WorkerPool"}, NewPersister: func() node.PersisterSettings { return &settings{hub: hub} }}}
}

const (
	push, pull            = "push", "pull"
	roundRobin, leastLoad = "roundrobin", "leastload"
	leastTimeout          = 100 * time.Millisecond
)

type settings struct {
	hub *natsio.Hub

	name                                             workwire.Pool
	distribution, policy                             string
	pullSize, queueSize, globalConcurrency, replicas int
	failover                                         bool
	command                                          execio.Command
	concurrency                                      int
	workerTimeout                                    time.Duration
}

var poolName = config.Scalar(func(name string) (workwire.Pool, error) { return workwire.Pool(name), workwire.CheckName(name) })

func (s *settings) Declare(k *config.Keys) {
	config.Key(k, "Pool", &s.name, poolName, "The name by which workers join, as in qflow worker --pool NAME.").Required()
	config.Key(k, "Distribution", &s.distribution, config.Enum(push, pull),
		"With push each task is sent to a chosen worker; with pull, workers take tasks from a JetStream work queue.").Default(push)
	policy := config.Key(k, "Policy", &s.policy, config.Enum(roundRobin, leastLoad), "For push: how the worker is chosen.").Default(roundRobin)
	forPull := map[string]*config.Declared{
		"PullSize": config.Key(k, "PullSize", &s.pullSize, config.Count, "For pull: the tasks that a worker fetches at a time.").Default("5"),
		"QueueSize": config.Key(k, "QueueSize", &s.queueSize, config.Count,
			"For pull: the tasks that a worker holds, running ones included. The default is 10, or its concurrency if that is more."),
		"GlobalConcurrency": config.Key(k, "GlobalConcurrency", &s.globalConcurrency, config.Count,
			"For pull: the most unfinished tasks of the whole pool, whichever daemon or worker has them.").Default("1000"),
	}
	config.Key(k, "Failover", &s.failover, config.Bool, "Whether a task moves to another worker when its own dies, up to 5 times. Otherwise it fails.").Default("true")
	timeout := config.Key(k, "WorkerTimeout", &s.workerTimeout, config.Duration, "A worker that is silent this long is dead. A task may run far longer.").Default("10s")
	config.Key(k, "Replicas", &s.replicas, config.Int(1, 5),
		"The copies that a cluster keeps of the queue and of large values. The default is 3 on a cluster that can hold them, else 1.")
	command := config.Key(k, "Command", &s.command, execio.CommandType,
		"A program and its arguments, as a list. The daemon is then a worker too, and runs it for each task that it gets.").Secret()
	concurrency := config.Key(k, "Concurrency", &s.concurrency, config.Int(1, worker.MaxConcurrency), "How many copies of Command may run at once.").Default("5")
	k.Check(func(d *config.Decoder, _ config.Pos) {
		if s.workerTimeout > 0 && s.workerTimeout < leastTimeout {
			d.Errorf(timeout.Pos(), "WorkerTimeout: live workers would count as dead; use at least %v", leastTimeout)
		}
		if concurrency.Given() && !command.Given() {
			d.Notef(concurrency.Pos(), "Concurrency has no effect without Command; each worker sets its own")
		}
		if s.distribution == pull && policy.Given() {
			d.Notef(policy.Pos(), "Policy has no effect with pull; you may remove it")
		}
		for name, key := range forPull {
			if s.distribution == push && key.Given() {
				d.Notef(key.Pos(), `%s has no effect with push: add "Distribution": "pull", or remove it`, name)
			}
		}
	})
}

func (s *settings) Traits() node.Traits { return node.Traits{} }

func (s *settings) Open(ctx context.Context, env *node.Env) (node.Persister, error) {
	conn, err := s.hub.Conn(ctx, env.NATS)
	if err != nil {
		return nil, err
	}
	p, err := newPool(s, conn, env)
	if err != nil {
		return nil, err
	}
	if err := p.open(ctx); err != nil {
		_ = p.Close()
		return nil, err
	}
	return p, nil
}
