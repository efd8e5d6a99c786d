//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
)

// A wire is the least of the NATS client protocol that the harness needs. It
// allocates nothing per message, which leaves more of the machine to the engine.
// What was published goes out when the reader runs dry, or on flush.
type wire struct {
	conn       net.Conn
	in         *bufio.Reader
	line, data []byte

	mu  sync.Mutex
	out *bufio.Writer
}

// A message is valid until its handler returns.
type message struct {
	subject, reply, header, body []byte
	sub                          int // index among the subjects given to dial
}

// dial connects and returns once the server has the subscriptions.
func dial(addr string, subjects ...string) (*wire, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	w := &wire{conn: conn, out: bufio.NewWriterSize(conn, 64<<10)}
	w.in = bufio.NewReaderSize(w, 64<<10)
	_, _ = w.out.WriteString(`CONNECT {"verbose":false,"headers":true,"no_responders":true,"name":"sgload"}` + "\r\n")
	for i, s := range subjects {
		fmt.Fprintf(w.out, "SUB %s %d\r\n", s, i)
	}
	_, _ = w.out.WriteString("PING\r\n")
	for line := ""; line != "PONG\r\n"; {
		if line, err = w.in.ReadString('\n'); err != nil {
			conn.Close()
			return nil, err
		}
	}
	return w, nil
}

// Read flushes, then waits for the server.
func (w *wire) Read(p []byte) (int, error) {
	if err := w.flush(); err != nil {
		return 0, err
	}
	return w.conn.Read(p)
}

func (w *wire) flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.out.Flush()
}

// publish buffers a message. A write error sticks and ends serve.
func (w *wire) publish(subject, reply, header, body []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	b := append(append(w.out.AvailableBuffer(), "HPUB "...), subject...)
	if len(reply) > 0 {
		b = append(append(b, ' '), reply...)
	}
	b = strconv.AppendInt(append(b, ' '), int64(len(header)), 10)
	b = strconv.AppendInt(append(b, ' '), int64(len(header)+len(body)), 10)
	_, _ = w.out.Write(append(append(b, "\r\n"...), header...))
	_, _ = w.out.Write(body)
	_, _ = w.out.WriteString("\r\n")
}

// serve hands each message to handle until the connection ends.
func (w *wire) serve(handle func(message)) error {
	for {
		line, err := w.in.ReadSlice('\n')
		if err != nil {
			return err
		}
		w.line = append(w.line[:0], bytes.TrimSpace(line)...)
		op, args, _ := bytes.Cut(w.line, []byte(" "))
		switch string(op) {
		case "MSG", "HMSG":
			m, err := w.readMessage(args, op[0] == 'H')
			if err != nil {
				return err
			}
			handle(m)
		case "PING":
			w.mu.Lock()
			_, _ = w.out.WriteString("PONG\r\n")
			w.mu.Unlock()
		case "-ERR":
			return fmt.Errorf("server: %s", args)
		}
	}
}

// readMessage reads the payload that "subject sid [reply] [header-size] size" announces.
func (w *wire) readMessage(args []byte, hasHeader bool) (m message, err error) {
	lastNumber := func() int {
		i := bytes.LastIndexByte(args, ' ')
		n := atoi(args[i+1:])
		args = args[:i]
		return n
	}
	size, headerSize := lastNumber(), 0
	if hasHeader {
		headerSize = lastNumber()
	}
	var sid []byte
	m.subject, args, _ = bytes.Cut(args, []byte(" "))
	sid, m.reply, _ = bytes.Cut(args, []byte(" "))
	m.sub = atoi(sid)
	w.data = slices.Grow(w.data[:0], size+2)[:size+2]
	_, err = io.ReadFull(w.in, w.data)
	m.header, m.body = w.data[:headerSize], w.data[headerSize:size]
	return m, err
}

// headerValue returns the first value of a header. Names are case-sensitive, as in NATS.
func headerValue(header []byte, name string) []byte {
	for line := range bytes.Lines(header) {
		if n := len(name); len(line) > n && line[n] == ':' && string(line[:n]) == name {
			return bytes.TrimSpace(line[n+1:])
		}
	}
	return nil
}

// atoi returns -1 for what is not a number.
func atoi(b []byte) int {
	n, err := strconv.Atoi(string(b))
	if err != nil {
		return -1
	}
	return n
}
