// Package listen is what qflow's HTTP listeners share: loopback unless told
// otherwise, a token, a guard against other sites, timeouts, and a port that
// passes from one listener to the next without closing.
package listen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// The bounds on a caller.
const (
	maxHeaderBytes = 64 << 10 // the request line included
	headerTimeout  = 10 * time.Second
	readTimeout    = time.Minute
	idleTimeout    = 2 * time.Minute
	closeTimeout   = 5 * time.Second
)

// Settings say where a listener is, and who may call it.
type Settings struct {
	Address Address
	// Token, if it is set, must come with each request as a bearer token.
	Token string
	// Public, if it is set, picks the requests that need no token.
	Public func(*http.Request) bool
	// Hosts are more names that callers may reach it by.
	Hosts []string
	// Owner, if it is set, lets a listener open on the address of another that
	// has the same owner. The newer gets the requests for as long as it is open.
	Owner string
	Log   *slog.Logger
}

// A Listener serves a handler to the callers that its settings admit.
type Listener struct {
	port    *port
	guard   guard
	handler http.Handler
	// last is set if the port closed when this listener stopped.
	last bool
}

// A port is a socket and its server, which outlive a reload.
type port struct {
	address Address
	owner   string
	socket  net.Listener
	server  http.Server
	// silent holds the connections that have sent no request yet.
	silent sync.Map

	listeners []*Listener // oldest first; guarded by ports
	newest    atomic.Pointer[Listener]
}

// ports are those open in this process, to which the system gives each only once.
var ports = struct {
	sync.Mutex
	open map[Address]*port
}{open: map[Address]*port{}}

// Open returns once the handler is being served.
func Open(s Settings, handler http.Handler) (*Listener, error) {
	if err := s.Address.CheckToken(s.Token); err != nil {
		return nil, err
	}
	ports.Lock()
	defer ports.Unlock()
	p := ports.open[s.Address]
	if p == nil || p.owner != s.Owner || s.Owner == "" {
		var err error
		if p, err = bind(s); err != nil {
			return nil, err
		}
		defer func() { go p.serve() }()
	}
	l := &Listener{port: p, guard: newGuard(s), handler: handler}
	p.listeners = append(p.listeners, l)
	p.newest.Store(l)
	return l, nil
}

func bind(s Settings) (*port, error) {
	socket, err := net.Listen("tcp", s.Address.String())
	if refusal, ok := errors.AsType[*os.SyscallError](err); ok {
		return nil, fmt.Errorf("cannot listen on %s: %w; choose another address, or stop what has this one", s.Address, refusal.Err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", s.Address, err)
	}
	p := &port{address: Address{s.Address.host, socket.Addr().(*net.TCPAddr).AddrPort().Port()}, owner: s.Owner, socket: socket}
	p.server = http.Server{
		Handler:           p,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       readTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(cmp.Or(s.Log, slog.Default()).Handler(), slog.LevelWarn),
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateNew {
				p.silent.Store(conn, nil)
			} else if state != http.StateIdle {
				p.silent.Delete(conn)
			}
		},
	}
	ports.open[p.address] = p
	return p, nil
}

func (p *port) serve() {
	if err := p.server.Serve(p.socket); !errors.Is(err, net.ErrClosed) && !errors.Is(err, http.ErrServerClosed) {
		p.server.ErrorLog.Printf("no longer listening on %s: %v", p.address, err)
	}
}

func (p *port) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if l := p.newest.Load(); l == nil {
		w.Header().Set("Connection", "close")
		http.Error(w, "qflow is stopping", http.StatusServiceUnavailable)
	} else if l.guard.admit(w, r) {
		l.handler.ServeHTTP(w, r)
	}
}

// Address is the one that it listens on, with the port chosen if that was 0.
func (l *Listener) Address() Address { return l.port.address }

// Stop gives the handler no more requests, but for those just being admitted.
// Unless another listener has the address, new connections are refused.
func (l *Listener) Stop() {
	ports.Lock()
	defer ports.Unlock()
	p := l.port
	at := slices.Index(p.listeners, l)
	if at < 0 {
		return
	}
	if p.listeners = slices.Delete(p.listeners, at, at+1); len(p.listeners) > 0 {
		p.newest.Store(p.listeners[len(p.listeners)-1])
		return
	}
	l.last = true
	p.newest.Store(nil)
	delete(ports.open, p.address)
	p.socket.Close()
}

// Pass is for a request that the handler finds itself with after [Listener.Stop].
// It goes to the listener that now has the address, or is answered with 503.
func (l *Listener) Pass(w http.ResponseWriter, r *http.Request) { l.port.ServeHTTP(w, r) }

// Close stops the listener. If it was the last on its address, it gives the
// responses under way a few seconds, and closes every connection.
func (l *Listener) Close() error {
	if l.Stop(); !l.last {
		return nil
	}
	// Clients open connections ahead of need, and Shutdown would wait for those.
	for conn := range l.port.silent.Range {
		conn.(net.Conn).Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := l.port.server.Shutdown(ctx); errors.Is(err, context.DeadlineExceeded) {
		return l.port.server.Close()
	}
	return nil
}
