// Package execio has the ExecPersister, which runs a program for each message.
package execio

import (
	"context"

	"qflow/internal/config"
	"qflow/internal/pool"
	"qflow/internal/program"
	"qflow/node"
	"qflow/xqueue"
)

// Classes returns ExecPersister.
func Classes() []node.Class {
	return []node.Class{{
		Names:        []string{"ExecPersister"},
		NewPersister: func() node.PersisterSettings { return new(settings) },
	}}
}

type settings struct {
	command     Command
	concurrency int
}

func (s *settings) Declare(k *config.Keys) {
	config.Key(k, "Command", &s.command, CommandType, "The program and its arguments, as a list. The arguments are templates.").Required().Secret()
	config.Key(k, "Concurrency", &s.concurrency, config.Count, "How many copies of the program may run at once.").Default("16")
}

func (*settings) Traits() node.Traits { return node.Traits{} }

func (s *settings) Open(_ context.Context, env *node.Env) (node.Persister, error) {
	return pool.New(s.concurrency, func(ctx context.Context, d *xqueue.Delivery) {
		switch exit, err := s.run(ctx, env, d.Message); {
		case ctx.Err() != nil: // nobody waits any longer
		case err != nil:
			d.Fail(xqueue.LocalCode, err)
		default:
			if exit.Code != 0 && exit.Stderr != "" && !env.Local {
				env.Log.Warn("the program failed", "link", env.LinkName, "cause", exit.State, "stderr", exit.Stderr)
			}
			d.Answer(exit.Reply(d.Via.RCField, env.Local))
		}
	}), nil
}

func (s *settings) run(ctx context.Context, env *node.Env, m xqueue.Message) (program.Exit, error) {
	args, err := s.command.Fill(m)
	if err != nil {
		return program.Exit{}, err
	}
	return program.Run(ctx, program.Call{Args: args, Dir: env.Dir, Message: m, Budget: env.Budget})
}
