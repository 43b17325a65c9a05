package freshettest_test

import (
	"context"
	"fmt"

	"github.com/freshet-db/freshet/lsmtest/freshettest"
	"github.com/freshet-db/freshet/store"
)

func ExampleNewFaultyDisk() {
	ctx, disk := context.Background(), freshettest.NewFaultyDisk(1)
	disk.Inject(freshettest.Fault{Effect: freshettest.Crash, Ops: freshettest.OpSync, Name: "second"})
	for _, name := range []string{"first", "second"} {
		fmt.Println(name, "is acknowledged:", disk.Store().Create(ctx, name, []byte("whole")) == nil)
	}

	data, err := disk.CrashCopy(7).Store().Get(ctx, "first")
	fmt.Println(string(data), err)
	// Output:
	// first is acknowledged: true
	// second is acknowledged: false
	// whole <nil>
}

func ExampleNewFaultyStore() {
	ctx, st := context.Background(), freshettest.NewFaultyStore(store.NewMemory(), 1)
	st.Inject(freshettest.Fault{Ops: freshettest.OpCreate, After: true}) // a lost reply
	fmt.Println(st.Create(ctx, "a", []byte("landed")))

	data, _ := st.Get(ctx, "a")
	fmt.Println(string(data))
	fmt.Println(st.Stats())
	// Output:
	// create a: injected fault
	// landed
	// 1 get, 1 create, 2 round trips
}
