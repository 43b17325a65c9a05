package freshet_test

import (
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
)

func TestFormat1TakesOnlyTheWideningsThatItsReadersKnow(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "v", decimal(5, 2))}, func(c *engine.Config) { c.Format = manifest.Format1 })
	r.put("id v", 1, "1.25")
	check(t, r.Alter(t.Context(), freshet.WidenColumn("v", decimal(6, 2))))
	rescale := freshet.WidenColumn("v", decimal(7, 3))
	refused(t, r.Alter(t.Context(), rescale), freshet.ErrInvalid, `column "v"`, "format 2", "freshet upgrade")
	check(t, r.db.Upgrade(t.Context()))
	check(t, r.Alter(t.Context(), rescale))
	r.holds("1 1.250")
}
