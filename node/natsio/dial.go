package natsio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"qflow/internal/await"
	"qflow/node"
)

const reconnectWait = 250 * time.Millisecond

// connect makes the session's connection. The client's own way to wait for a
// server is not used, as it would also retry a wrong password for ever.
func (s *session) connect(ctx context.Context, urls string, login node.NATSSettings, wait bool) error {
	servers, err := redact(urls)
	if err != nil {
		return err
	}
	options, err := loginOptions(login)
	if err != nil {
		return err
	}
	options = append(options, s.options()...)
	notice := rate.Sometimes{Interval: 30 * time.Second}
	for {
		if s.conn, err = nats.Connect(urls, options...); err == nil {
			s.server.Store(&servers)
			s.noteServer(s.conn)
			return nil
		}
		if !wait || !mayPass(err) {
			return fmt.Errorf("cannot connect to NATS at %s: %w%s", servers, err, advice(err))
		}
		notice.Do(func() { s.log.Warn("waiting for NATS", "server", servers, "cause", err) })
		if err := await.Sleep(ctx, reconnectWait); err != nil {
			return fmt.Errorf("stopped waiting for NATS at %s: %w", servers, err)
		}
	}
}

// mayPass reports whether a failure to connect may be that of a server which is not up yet.
func mayPass(err error) bool {
	if errors.Is(err, nats.ErrTLS) {
		return false
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "remote error" // which is a TLS alert
	}
	return errors.Is(err, nats.ErrNoServers) || errors.Is(err, io.EOF) || strings.Contains(err.Error(), nats.MAX_CONNECTIONS_ERR)
}

func advice(err error) string {
	switch text := strings.ToLower(err.Error()); {
	case errors.Is(err, nats.ErrNoServers):
		return "; start one, or name another with --nats or NATS_URL"
	case strings.Contains(text, nats.AUTHORIZATION_ERR):
		return "; check the token, the user and password, or the credentials file"
	case errors.Is(err, nats.ErrTLS), strings.Contains(text, "tls:"):
		return "; check the CA file, and the client certificate and its key"
	}
	return ""
}

// redact returns a list of server URLs without their credentials. The client's
// own errors quote a bad URL whole, and its redaction keeps a token.
func redact(urls string) (string, error) {
	var servers []string
	for server := range strings.SplitSeq(urls, ",") {
		if server = strings.TrimSpace(server); server == "" {
			continue
		}
		// A comma or slash in a password would make the part before it look like a host.
		cutAtComma := false
		if !strings.Contains(server, "://") {
			server, cutAtComma = "nats://"+server, len(servers) > 0 && strings.Contains(server, "@")
		}
		u, err := url.Parse(server)
		if err != nil || u.Hostname() == "" || cutAtComma || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return "", errors.New("the NATS URL is malformed: write nats://host:4222, and percent-encode any credentials in it")
		}
		switch u.Scheme {
		case "nats", "tls", "ws", "wss":
			servers = append(servers, u.Scheme+"://"+u.Host)
		default:
			return "", errors.New("the NATS URL must begin with nats://, tls://, ws:// or wss://")
		}
	}
	return strings.Join(servers, ","), nil
}

func withDefaults(s, defaults node.NATSSettings) node.NATSSettings {
	return node.NATSSettings{
		Token:     cmp.Or(s.Token, defaults.Token),
		Username:  cmp.Or(s.Username, defaults.Username),
		Password:  cmp.Or(s.Password, defaults.Password),
		CredsFile: cmp.Or(s.CredsFile, defaults.CredsFile),
		NKeyFile:  cmp.Or(s.NKeyFile, defaults.NKeyFile),
		CAFile:    cmp.Or(s.CAFile, defaults.CAFile),
		CertFile:  cmp.Or(s.CertFile, defaults.CertFile),
		KeyFile:   cmp.Or(s.KeyFile, defaults.KeyFile),
	}
}

func loginOptions(s node.NATSSettings) ([]nats.Option, error) {
	options := []nats.Option{nats.Token(s.Token), nats.UserInfo(s.Username, s.Password)}
	if s.CredsFile != "" {
		options = append(options, nats.UserCredentials(s.CredsFile))
	}
	if s.NKeyFile != "" {
		option, err := nats.NkeyOptionFromSeed(s.NKeyFile)
		if err != nil {
			return nil, fmt.Errorf("cannot use the NKey file %s: %w", s.NKeyFile, err)
		}
		options = append(options, option)
	}
	if s.CAFile != "" {
		options = append(options, nats.RootCAs(s.CAFile))
	}
	if s.CertFile != "" || s.KeyFile != "" {
		options = append(options, nats.ClientCert(s.CertFile, s.KeyFile))
	}
	return options, nil
}
