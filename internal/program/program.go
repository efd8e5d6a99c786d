// Package program runs a program for a message: the body on standard input,
// the properties in the environment, and standard output as the reply.
package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"qflow/internal/msgfile"
	"qflow/internal/secret"
	"qflow/internal/text"
	"qflow/xqueue"
)

// maxReplyFile bounds the file of reply properties, in bytes.
const maxReplyFile = 1 << 20

// A Call is one run of a program.
type Call struct {
	// Args are the program and its arguments. No shell reads them.
	Args []string
	// Dir is where it runs, and where a relative path to it starts.
	Dir string
	// Env is added to qflow's own environment, as "NAME=value".
	Env     []string
	Message xqueue.Message
	// Budget, if there is one, is charged for the output while it is read.
	Budget *xqueue.Budget
}

// An Exit is what a program left when it ended by itself.
type Exit struct {
	// Message is its standard output, and the properties that it wrote to the
	// file named in QFLOW_REPLY.
	xqueue.Message
	// Code is its exit status, or 128 plus the signal that ended it.
	Code int
	// State says that in words, as "exit status 3".
	State string
	// Stderr is the end of its standard error. That of a failure, which is logged
	// and stored, has no credentials.
	Stderr string
}

// Reply is the exit as a reply, with its code in rcField. A program that exits
// with 0 may have set a code itself. The cause of a failure quotes standard
// error only if quote is set.
func (e Exit) Reply(rcField string, quote bool) xqueue.Message {
	reply := e.Message
	if e.Code == 0 {
		if _, set := reply.Properties.Lookup(rcField); !set {
			reply.Properties = reply.Properties.With(xqueue.Property{Name: rcField, Value: "0"})
		}
		return reply
	}
	cause := e.State
	if own := reply.Properties.Get(xqueue.ErrorProperty); own != "" {
		cause += ": " + own
	} else if quote && e.Stderr != "" {
		cause += ": " + e.Stderr
	}
	return reply.Failed(rcField, strconv.Itoa(e.Code), errors.New(cause)).Message
}

// Run runs the program until it ends or the context does, and leaves none of
// its processes or files. An exit status other than 0 is no error.
func Run(ctx context.Context, call Call) (Exit, error) {
	exit, err := run(ctx, call)
	if err != nil {
		// The arguments may hold secrets, and are never named.
		return Exit{}, fmt.Errorf("%s: %w", filepath.Base(call.Args[0]), err)
	}
	return exit, nil
}

func run(ctx context.Context, call Call) (Exit, error) {
	if err := ctx.Err(); err != nil {
		return Exit{}, err
	}
	replyFile, err := os.CreateTemp("", "qflow-reply-")
	if err != nil {
		return Exit{}, err
	}
	replyFile.Close()
	defer os.Remove(replyFile.Name())

	cmd := exec.Command(call.Args[0], call.Args[1:]...)
	cmd.Dir = call.Dir
	cmd.Env = append(append(cmd.Environ(), call.Env...),
		"QFLOW_PROPERTIES="+string(msgfile.AppendProperties(nil, call.Message.Properties)),
		"QFLOW_REPLY="+replyFile.Name())
	exit, err := exchange(ctx, cmd, call.Message.Body, call.Budget)
	if errors.Is(err, syscall.E2BIG) {
		return Exit{}, fmt.Errorf("%w: its arguments or the properties are more than the system passes to a program; put large values in the body", xqueue.ErrTooLarge)
	} else if err != nil {
		return Exit{}, err
	}
	if exit.Code != 0 {
		exit.Stderr = secret.MaskOutput(exit.Stderr, call.Message)
	}
	// A program that failed may have left the file half written.
	if exit.Properties, err = readReply(replyFile.Name()); err != nil && exit.Code == 0 {
		return Exit{}, fmt.Errorf("the file QFLOW_REPLY: %w", err)
	}
	return exit, nil
}

func readReply(path string) (xqueue.Properties, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(text.NewReader(file), maxReplyFile+1))
	switch {
	case err != nil || strings.TrimSpace(text.View(content)) == "":
		return nil, err
	case len(content) > maxReplyFile:
		return nil, fmt.Errorf("%w: the limit is %d MiB", xqueue.ErrTooLarge, maxReplyFile>>20)
	}
	return msgfile.ParseProperties(content)
}
