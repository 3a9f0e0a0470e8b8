/*
 * What src/internals.rs needs of LuaJIT beyond its C API. It is compiled into LuaJIT's one translation unit; see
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

uint64_t lapps_value_at(lua_State *L, int index)
{
  return L->base[index - 1].u64;
}

uint64_t lapps_make_string(lua_State *L, const char *bytes, size_t length)
{
  TValue value;
  setstrV(L, &value, lj_str_new(L, bytes, length));
  return value.u64;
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
  for (i = 0; i < count; i++) *lj_tab_setstr(L, table, strV(&pairs[2 * i])) = pairs[2 * i + 1];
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

void lapps_collect_if_due(lua_State *L)
{
  lj_gc_check(L);
}

/* Any thread may ask. */
int lapps_is_collecting(const lua_State *L)
{
  return G(L)->vmstate == ~LJ_VMST_GC;
}
