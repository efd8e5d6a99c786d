package listen

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// An Address is where to listen. Make one with [ParseAddress].
type Address struct {
	host string
	port uint16
}

// ParseAddress reads "host:port". Without a host, as in ":8080" or "8080", it
// means loopback. Port 0 asks for any free port.
func ParseAddress(text string) (Address, error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, portText, splitErr := net.SplitHostPort(text)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || portErr != nil || strings.ContainsAny(host, "/ ") {
		return Address{}, errors.New(`write a port ("8080", on loopback), or a host and a port ("0.0.0.0:8080")`)
	}
	if host = strings.ToLower(host); host == "" || host == "localhost" {
		host = "127.0.0.1"
	}
	return Address{host, uint16(port)}, nil
}

func (a Address) String() string { return net.JoinHostPort(a.host, strconv.Itoa(int(a.port))) }

// CheckToken returns an error if the address is beyond loopback and there is no token.
func (a Address) CheckToken(token string) error {
	if strings.TrimSpace(token) == "" && !a.loopback() {
		return fmt.Errorf("%s can be reached from other machines, so it needs a token: set one, or listen on 127.0.0.1", a)
	}
	return nil
}

func (a Address) loopback() bool {
	ip, err := netip.ParseAddr(a.host)
	return err == nil && ip.IsLoopback()
}
