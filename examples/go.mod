module github.com/freshet-db/freshet/examples

go 1.26.0

require (
	github.com/freshet-db/freshet v0.0.0
	go.etcd.io/bbolt v1.5.0
)

require (
	github.com/anishathalye/porcupine v1.3.1 // indirect
	golang.org/x/sys v0.51.0 // indirect
	pgregory.net/rapid v1.3.0 // indirect
)

replace github.com/freshet-db/freshet => ../
