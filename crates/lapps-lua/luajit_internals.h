/*
 * What src/internals needs of LuaJIT beyond its C API. It is compiled into LuaJIT's one translation unit; see
 * build.rs. Read it against lj_obj.h, lj_tab.c and lj_serialize.c when LuaJIT is upgraded.
 *
 * A value is the 64 bits of a TValue. No function that makes one lets the collector run.
 */
#include "luajit.h"
#include "lj_cdata.h"
#include "lj_err.h"
#include "lj_state.h"
#include "lj_str.h"
#include "lj_tab.h"

#if !LJ_GC64 || LUAJIT_VERSION_NUM / 100 != 201
#error "lapps knows the objects of LuaJIT 2.1 with 64-bit references"
#endif

/* What src/internals/raw.rs takes for granted. */
_Static_assert(LJ_TFALSE == ~1u && LJ_TTRUE == ~2u && LJ_TSTR == ~4u && LJ_TTAB == ~11u && LJ_TNUMX == ~13u, "tags");
_Static_assert(LJ_GCVMASK == (1ull << 47) - 1, "addresses");
_Static_assert(offsetof(GCtab, array) == 16 && offsetof(GCtab, metatable) == 32 && offsetof(GCtab, node) == 40, "tables");
_Static_assert(offsetof(GCtab, asize) == 48 && offsetof(GCtab, hmask) == 52, "the sizes of tables");
_Static_assert(offsetof(Node, val) == 0 && offsetof(Node, key) == 8 && sizeof(Node) == 24, "nodes");
_Static_assert(offsetof(GCstr, len) == 20 && sizeof(GCstr) == 24, "strings");

/* The index is positive. Beyond the top is nil. */
uint64_t lapps_value_at(lua_State *L, int index)
{
  return index <= L->top - L->base ? L->base[index - 1].u64 : ~(uint64_t)0;
}

uint64_t lapps_item_in_hash(GCtab *table, int32_t key)
{
  cTValue *item = lj_tab_getinth(table, key);
  return item ? item->u64 : ~(uint64_t)0;
}

/* Returns whether the value is an int64_t or a uint64_t. */
int lapps_read_integer(uint64_t bits, uint64_t *integer, int *is_signed)
{
  TValue value = {.u64 = bits};
  CTypeID type = tviscdata(&value) ? cdataV(&value)->ctypeid : CTID_NONE;
  if (type != CTID_INT64 && type != CTID_UINT64) return 0;
  *integer = *(uint64_t *)cdataptr(cdataV(&value));
  *is_signed = type == CTID_INT64;
  return 1;
}

uint64_t lapps_make_string(lua_State *L, const char *bytes, size_t length)
{
  TValue value;
  setstrV(L, &value, lj_str_new(L, bytes, length));
  return value.u64;
}

/* Also stores it in a slot that the table has. */
uint64_t lapps_make_key(lua_State *L, const char *bytes, size_t length, GCtab *keys, uint32_t slot)
{
  setstrV(L, arrayslot(keys, slot), lj_str_new(L, bytes, length));
  lj_gc_anybarriert(L, keys);
  return arrayslot(keys, slot)->u64;
}

uint64_t lapps_make_integer(lua_State *L, uint64_t bits, int is_signed)
{
  TValue value;
  GCcdata *integer = lj_cdata_new_(L, is_signed ? CTID_INT64 : CTID_UINT64, sizeof(bits));
  *(uint64_t *)cdataptr(integer) = bits;
  setcdataV(L, &value, integer);
  return value.u64;
}

/* A new table is white, so its stores need no barrier. */
uint64_t lapps_make_array(lua_State *L, const TValue *items, uint32_t count, uint64_t metatable)
{
  TValue value = {.u64 = metatable};
  GCtab *table = lj_tab_new(L, count ? count + 1 : 0, 0);
  uint32_t i;
  for (i = 0; i < count; i++) *arrayslot(table, i + 1) = items[i];
  setgcref(table->metatable, gcV(&value));
  settabV(L, &value, table);
  return value.u64;
}

/* Each pair is a string and a value. */
uint64_t lapps_make_object(lua_State *L, const TValue *pairs, uint32_t count)
{
  TValue value;
  GCtab *table = lj_tab_new(L, 0, hsize2hbits(count));
  uint32_t i;
  table->nomm = 0; /* A key may be the name of a metamethod. */
  for (i = 0; i < count; i++) {
    const TValue *key = &pairs[2 * i];
    Node *home = hashstr(table, strV(key));
    if (tvisnil(&home->key)) { /* Then the key is nowhere in the table. */
      home->key = *key;
      home->val = key[1];
    } else {
      *lj_tab_setstr(L, table, strV(key)) = key[1];
    }
  }
  settabV(L, &value, table);
  return value.u64;
}

void lapps_push(lua_State *L, uint64_t value)
{
  L->top->u64 = value;
  incr_top(L);
}

void lapps_raise_for_memory(lua_State *L)
{
  lj_err_mem(L);
}

/* One step pays for a kibibyte, and a value may have taken many. */
void lapps_collect_if_due(lua_State *L)
{
  if (G(L)->gc.total < G(L)->gc.threshold) return;
  while (lj_gc_step(L) == 0) continue;
}

/* Any thread may ask. */
int lapps_is_collecting(const lua_State *L)
{
  return G(L)->vmstate == ~LJ_VMST_GC;
}
