// Package logio has the LogPersister, which appends a line for each message to
// a file or to standard output.
package logio

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"qflow/internal/config"
	"qflow/internal/pool"
	"qflow/internal/template"
	"qflow/node"
	"qflow/xqueue"
)

const standardOutput = "-"

// Classes returns LogPersister.
func Classes() []node.Class {
	return []node.Class{{
		Names:        []string{"LogPersister", "org.qbroker.persister.LogPersister"},
		NewPersister: func() node.PersisterSettings { return new(settings) },
	}}
}

type settings struct {
	path string
	// template is nil for lines of JSON.
	template    *template.Edit
	concurrency int
}

func (s *settings) Declare(k *config.Keys) {
	config.Key(k, "URI", &s.path, config.Scalar(parsePath), `The file, as a path or as log:///path; "-" is standard output.`).Required()
	config.Key(k, "Template", &s.template, config.Scalar(parseTemplate), "The line. By default it is the message as JSON, which --input and replay read.")
	config.Key(k, "Concurrency", &s.concurrency, config.Count, "How many lines may be made at once. Above 1 they lose their order.").Default("1")
}

func parsePath(uri string) (string, error) {
	scheme, rest, isURI := strings.Cut(uri, "://")
	if !isURI && strings.TrimSpace(uri) != "" {
		return uri, nil
	}
	path, err := url.PathUnescape(rest)
	if err != nil || !strings.EqualFold(scheme, "log") || !strings.HasPrefix(path, "/") {
		return "", errors.New(`write a path, log:///absolute/path with three slashes, or "-" for standard output`)
	}
	if filepath.VolumeName(path[1:]) != "" { // log:///C:/logs
		path = path[1:]
	}
	return path, nil
}

func (*settings) Traits() node.Traits { return node.Traits{} }

type persister struct {
	*pool.Pool
	template *template.Edit
	file     *os.File

	mu sync.Mutex
	// midLine is set while the file ends in a line that was cut off.
	midLine bool
}

func (s *settings) Open(_ context.Context, env *node.Env) (node.Persister, error) {
	p := &persister{template: s.template, file: os.Stdout}
	p.Pool = pool.New(s.concurrency, p.handle)
	if s.path == standardOutput {
		return p, nil
	}
	path := config.Resolve(env.Dir, s.path)
	err := os.MkdirAll(filepath.Dir(path), 0o750)
	if err == nil {
		// A named pipe that nobody reads is an error, rather than an endless wait.
		p.file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o640)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the log: %w", err)
	}
	p.midLine = endsMidLine(path)
	return p, nil
}

// endsMidLine is false for a file that cannot be read.
func endsMidLine(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var last [1]byte
	_, err = file.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n'
}

func (p *persister) handle(_ context.Context, d *xqueue.Delivery) {
	line, err := makeLine(p.template, d.Message)
	if err == nil {
		err = p.write(line)
	}
	if err != nil {
		d.Fail(xqueue.LocalCode, err)
		return
	}
	d.Handled()
}

// write appends a line in one call, so that those of other writers do not mix with it.
func (p *persister) write(line []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.midLine {
		line = append([]byte("\n"), line...)
	}
	n, err := p.file.Write(line)
	if n > 0 {
		p.midLine = line[n-1] != '\n'
	}
	return err
}

func (p *persister) Close() error {
	if p.file == os.Stdout {
		return p.Pool.Close()
	}
	// Closing first ends a write that a full pipe holds up.
	return errors.Join(p.file.Close(), p.Pool.Close())
}
