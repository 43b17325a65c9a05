package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// The URLs of servers start as Flight's drivers spell them.
const (
	schemePlain = "grpc://"
	schemeTLS   = "grpc+tls://"
)

// orRemote lets a command's DB be the URL of a server, which is then sent the action of the command's name.
func orRemote(cmd *cobra.Command, body func(args []string) ([]byte, error)) *cobra.Command {
	cmd.Long = cmp.Or(cmd.Long, cmd.Short+".") + "\n\nDB may be the grpc:// or grpc+tls:// URL of a server that takes writes."
	cmd.Flags().String("token-file", "", "send a server the token in `FILE` (default: $"+tokenVariable+")")
	cmd.Flags().String("tls-ca", "", "trust a server whose certificate is, or is signed by, that in the PEM `FILE`")
	cmd.Flags().Bool("insecure", false, "send the token to another machine even without TLS")
	local := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if !isServer(args[0]) {
			if name := firstGiven(cmd, "token-file", "tls-ca", "insecure"); name != "" {
				return usagef("--%s is for a server, and %q is no grpc:// or grpc+tls:// URL", name, args[0])
			}
			return local(cmd, args)
		}
		if name := firstGiven(cmd, "branch", "takeover", "memtable-size", "memory", "retention", "retention-cap"); name != "" {
			return usagef("--%s is set where the server starts", name)
		}
		action := &flight.Action{Type: cmd.Name()}
		if body != nil {
			if action.Body, err = body(args); err != nil {
				return err
			}
		}
		return send(cmd, args[0], action)
	}
	return cmd
}

func isServer(location string) bool {
	return strings.HasPrefix(location, schemePlain) || strings.HasPrefix(location, schemeTLS)
}

func firstGiven(cmd *cobra.Command, flags ...string) string {
	for _, name := range flags {
		if cmd.Flag(name).Changed {
			return name
		}
	}
	return ""
}

func send(cmd *cobra.Command, url string, action *flight.Action) error {
	_, address, _ := strings.Cut(strings.TrimSuffix(url, "/"), "://")
	host, _, err := net.SplitHostPort(address)
	if err != nil || strings.Contains(address, "@") {
		return usagef("the URL of a server is grpc://HOST:PORT or grpc+tls://HOST:PORT")
	}
	token, err := readToken(cmd, "token-file", tokenVariable)
	if err != nil {
		return err
	}
	transport := insecure.NewCredentials()
	switch ca, secure := cmd.Flag("tls-ca").Value.String(), strings.HasPrefix(url, schemeTLS); {
	case secure && cmd.Flag("insecure").Changed:
		err = usagef("--insecure is for a grpc:// URL; to trust a server's own certificate, give it to --tls-ca")
	case secure && ca != "":
		transport, err = credentials.NewClientTLSFromFile(ca, "")
	case secure:
		transport = credentials.NewTLS(nil)
	case ca != "":
		err = usagef("--tls-ca needs a grpc+tls:// URL")
	case token != "" && !isLoopback(host) && cmd.Flag("insecure").Value.String() != "true":
		err = usagef("the token would go to %s unencrypted: use grpc+tls://, or else --insecure", host)
	}
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	if err := act(ctx, address, transport, action); err != nil {
		return fmt.Errorf("%s: %s", url, status.Convert(err).Message())
	}
	return nil
}

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host) // a name is no address, and so not loopback
	return ip.IsLoopback() || host == "localhost"
}

func act(ctx context.Context, address string, transport credentials.TransportCredentials, action *flight.Action) error {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(transport))
	if err != nil {
		return err
	}
	defer conn.Close()
	results, err := flight.NewClientFromConn(conn, nil).DoAction(ctx, action)
	if err != nil {
		return err
	}
	return flight.ReadUntilEOF(results)
}
