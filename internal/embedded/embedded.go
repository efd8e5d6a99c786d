// Package embedded runs a NATS server inside the process. It is the only
// package that imports the server.
package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"

	"qflow/internal/listen"
)

// Options are the settings of a server with JetStream.
type Options struct {
	// Listen is host:port, or a port on loopback. Port 0 picks a free one.
	Listen string
	// Data is the folder that JetStream stores in. It is made if it is missing.
	Data string
	// Sync writes each message to the disk before confirming it.
	Sync bool
	// Token is what clients must log in with. It is required beyond loopback.
	Token string
	Log   *slog.Logger
}

// A Server is a running NATS server.
type Server struct {
	server *server.Server
	token  string
	lock   *flock.Flock // of the data folder
}

// Start returns once the server takes clients.
func Start(o Options) (*Server, error) {
	address, err := listen.ParseAddress(o.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen %q: %w", o.Listen, err)
	}
	if err := address.CheckToken(o.Token); err != nil {
		return nil, fmt.Errorf("the embedded NATS server (--listen, and QFLOW_TOKEN or --token): %w", err)
	}
	tcp, err := net.ResolveTCPAddr("tcp", address.String())
	if err != nil {
		return nil, fmt.Errorf("--listen %q: %w", o.Listen, err)
	}
	options := &server.Options{
		Host: tcp.IP.String(), Port: cmp.Or(tcp.Port, server.RANDOM_PORT), Authorization: o.Token,
		JetStream: true, StoreDir: o.Data, SyncAlways: o.Sync,
	}
	lock, err := lockFolder(o.Data)
	if err != nil {
		return nil, err
	}
	s, err := start(options, o.Log)
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	s.token, s.lock = o.Token, lock
	return s, nil
}

// StartFile starts the server that a nats-server config file describes.
func StartFile(path string, log *slog.Logger) (*Server, error) {
	options, err := server.ProcessConfigFile(path)
	if err != nil {
		return nil, err
	}
	return start(options, log)
}

// lockFolder keeps two servers from damaging one store. The system frees the
// lock when its process ends, however that happens.
func lockFolder(folder string) (*flock.Flock, error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the data folder (--data): %w", err)
	}
	lock := flock.New(filepath.Join(folder, "lock"))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("cannot use the data folder (--data): %w", err)
	case !locked:
		return nil, fmt.Errorf("another qflow is using the data folder %s: join its server with --nats, or choose another --data", folder)
	}
	return lock, nil
}

func start(options *server.Options, log *slog.Logger) (*Server, error) {
	options.NoSigs = true // or the server would take the signals, and exit
	s, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("the embedded NATS server: %w", err)
	}
	logger := &logger{log: log, fatal: make(chan string, 1)}
	s.SetLogger(logger, false, false)
	s.Start() // returns once the store is recovered and the listener is open, or after a fatal error
	select {
	case cause := <-logger.fatal:
		err = fmt.Errorf("the embedded NATS server cannot start: %s; choose another --listen or --data, or join a running server with --nats", cause)
	default:
		if s.ReadyForConnections(time.Minute) {
			return &Server{server: s}, nil
		}
		err = errors.New("the embedded NATS server was not ready within a minute")
	}
	s.Shutdown()
	return nil, err
}

// URL is where a client on this machine connects. It holds the token, if there is one.
func (s *Server) URL() string {
	address := s.server.Addr().(*net.TCPAddr)
	host := address.IP.String()
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	u := url.URL{Scheme: "nats", Host: net.JoinHostPort(host, strconv.Itoa(address.Port))}
	if s.token != "" {
		u.User = url.User(s.token)
	}
	return strings.ReplaceAll(u.String(), ",", "%2C") // clients split a URL at its commas
}

// Close stops the server, and returns once its store is closed.
func (s *Server) Close() error {
	s.server.Shutdown()
	s.server.WaitForShutdown()
	if s.lock == nil {
		return nil
	}
	return s.lock.Unlock()
}

// logger passes on the server's warnings and errors, and keeps its first fatal one.
type logger struct {
	log   *slog.Logger
	fatal chan string
}

const logPrefix = "embedded NATS server: "

func (l *logger) Noticef(string, ...any)         {}
func (l *logger) Debugf(string, ...any)          {}
func (l *logger) Tracef(string, ...any)          {}
func (l *logger) Warnf(format string, v ...any)  { l.log.Warn(logPrefix + fmt.Sprintf(format, v...)) }
func (l *logger) Errorf(format string, v ...any) { l.log.Error(logPrefix + fmt.Sprintf(format, v...)) }

func (l *logger) Fatalf(format string, v ...any) {
	select {
	case l.fatal <- fmt.Sprintf(format, v...):
	default:
	}
}
