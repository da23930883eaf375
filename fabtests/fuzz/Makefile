# libFuzzer needs clang and an instrumented core, whatever compiler and options
# the main build has.  `run` calls this from the folder that takes the objects.
here := $(dir $(abspath $(lastword $(MAKEFILE_LIST))))
core := $(here)../../prov/core
VPATH := $(here) $(core) $(core)/..

CC := clang
CFLAGS := -std=c11 -O1 -gline-tables-only -MMD -fsanitize=address,undefined,fuzzer-no-link \
	-fno-sanitize-recover=all -D_GNU_SOURCE -DWEFT_VERSION='"0.0.0"' \
	-I$(core) -I$(core)/.. -I$(here)../../include $(shell pkg-config --cflags libfabric)
LDFLAGS := -fsanitize=address,undefined,fuzzer
LDLIBS := $(shell pkg-config --libs libfabric)
common := $(patsubst $(core)/../%.c,%.o,$(wildcard $(core)/../common/*.c))
objects = $(common) $(patsubst $(core)/%.c,%.o,$(wildcard $(1:%=$(core)/%/*.c)))

address: address.o $(call objects,base cm)
layout: layout.o $(call objects,base memory)
records: records.o base/common.o $(common) $(patsubst $(core)/../%.c,%.o,$(wildcard $(core)/../tcp/*.c))
handshake: handshake.o moody.o $(call objects,base memory transport cm rail ep)
handshake: LDFLAGS += \
	-Wl,--wrap=weft_now,--wrap=weft_connect_unix,--wrap=weft_connect_tcp \
	-Wl,--wrap=weft_peer_new,--wrap=weft_connection_send_open,--wrap=weft_linger \
	-Wl,--wrap=weft_service_add,--wrap=weft_service_remove
frame: frame.o pipe.o $(call objects,base memory transport cm rail ep rndv msg rma coll fabric)
frame: LDFLAGS += -Wl,--wrap=weft_now,--wrap=weft_nap,--wrap=weft_registry_load \
	-Wl,--wrap=weft_service_add,--wrap=weft_service_remove

%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -c -o $@ $<

# A header that has moved since the last build is no error.
%.h: ;

-include $(wildcard *.d */*.d)
