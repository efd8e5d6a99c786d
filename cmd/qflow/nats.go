package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/spf13/pflag"

	"qflow/internal/embedded"
	"qflow/node"
	"qflow/node/natsio"
)

// natsFlags choose a command's NATS server, and how it logs in.
type natsFlags struct {
	url   string
	login node.NATSSettings
	// server is used when nothing names another. Only the daemon has one.
	server *embedded.Options
}

// declareClient is for a command that needs a server which is already there.
func (f *natsFlags) declareClient(flags *pflag.FlagSet) {
	flags.StringVar(&f.url, "nats", "", "the NATS server's `URL` (default: $NATS_URL, else "+nats.DefaultURL+")")
	f.declareLogin(flags)
}

// declareServer is for the daemon, which embeds a server if it is given none.
func (f *natsFlags) declareServer(flags *pflag.FlagSet) {
	f.server = new(embedded.Options)
	flags.StringVar(&f.url, "nats", "", "the NATS server's `URL` (default: the flow's NATS.URI, else $NATS_URL, else an embedded server)")
	flags.StringVar(&f.server.Listen, "listen", "127.0.0.1:4222", "the `address` of the embedded server; beyond loopback it needs a token")
	flags.StringVar(&f.server.Data, "data", "qflow-data", "the `folder` in which the embedded server stores streams and jobs")
	flags.BoolVar(&f.server.Sync, "sync", false, "have the embedded server write to the disk before it confirms, which survives a power cut")
	f.declareLogin(flags)
}

func (f *natsFlags) declareLogin(flags *pflag.FlagSet) {
	flags.StringVar(&f.login.Token, "token", "", "the NATS token; other users can read a command line, so prefer $QFLOW_TOKEN")
	flags.StringVar(&f.login.CredsFile, "creds", "", "a `file` with a NATS user JWT and its seed")
	flags.StringVar(&f.login.NKeyFile, "nkey", "", "a `file` with an NKey seed")
	flags.StringVar(&f.login.CAFile, "tlsca", "", "a `file` with the certificates that the server's must be signed by")
	flags.StringVar(&f.login.CertFile, "tlscert", "", "a `file` with a client certificate")
	flags.StringVar(&f.login.KeyFile, "tlskey", "", "a `file` with that certificate's key")
}

func (f *natsFlags) token() string { return cmp.Or(f.login.Token, os.Getenv("QFLOW_TOKEN")) }

func (f *natsFlags) hubOptions(log *slog.Logger) natsio.Options {
	options := natsio.Options{URL: f.url, Login: f.login, Version: version(), Log: log}
	options.Login.Token = f.token()
	return options
}

// hub connects when it is first used, and keeps trying while the server is down.
// Its closer also stops the embedded server, if that was started.
func (f *natsFlags) hub(log *slog.Logger) (hub *natsio.Hub, closer func() error) {
	options := f.hubOptions(log)
	var server *embedded.Server
	if f.server != nil {
		options.Fallback = func() (url string, err error) {
			f.server.Token, f.server.Log = f.token(), log
			if server, err = embedded.Start(*f.server); err != nil {
				return "", err
			}
			return server.URL(), nil
		}
	}
	hub = natsio.New(options)
	return hub, func() error {
		err := hub.Close()
		if server != nil {
			err = errors.Join(err, server.Close())
		}
		return err
	}
}

// withConn runs a one-shot command, for which a server that is not up is an error.
func (f *natsFlags) withConn(ctx context.Context, use func(*nats.Conn) error) error {
	options := f.hubOptions(slog.New(slog.DiscardHandler))
	options.NoWait = true
	hub := natsio.New(options)
	conn, err := hub.Conn(ctx, node.NATSSettings{})
	if err == nil {
		err = use(conn)
	}
	return cmp.Or(err, hub.Close())
}
