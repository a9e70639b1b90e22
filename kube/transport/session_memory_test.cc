#include "kube/transport/session_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "gtest/gtest.h"

namespace mooring::kube {
namespace {

TEST(SessionMemory, ANewSessionThatHasSentItsSettingsTakesOnePage) {
  SessionMemory memory;
  nghttp2_mem functions = memory.functions();
  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_session_callbacks_new(&callbacks);
  nghttp2_session* session = nullptr;
  ASSERT_EQ(nghttp2_session_client_new3(&session, callbacks, nullptr, nullptr, &functions), 0);
  memory.UseHeapFromNowOn();
  nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, nullptr, 0);
  const uint8_t* frame = nullptr;
  while (nghttp2_session_mem_send(session, &frame) > 0) {
  }

  // mincore fails unless the session is at the start of a page.
  constexpr size_t kSize = size_t{32} << 10;
  std::vector<unsigned char> resident(kSize / getpagesize() + 1);
  ASSERT_EQ(mincore(session, kSize, resident.data()), 0);
  EXPECT_LE(std::ranges::count(resident, 1), NGHTTP2_VERSION_NUM >= 0x014000 ? 1 : 2);
  nghttp2_session_del(session);
  nghttp2_session_callbacks_del(callbacks);
}

TEST(SessionMemory, BlocksKeepTheirBytesWhenTheyGrowOrThePagesRunOut) {
  SessionMemory memory;
  const nghttp2_mem functions = memory.functions();
  constexpr size_t kSize = 3001;
  std::vector<char*> blocks;
  for (char fill = 'a'; fill <= 'z'; ++fill) {
    void* block =
        fill % 2 == 0 ? functions.malloc(kSize, &memory) : functions.calloc(1, kSize, &memory);
    if (fill % 2 != 0) {
      EXPECT_EQ(std::string(static_cast<char*>(block), kSize), std::string(kSize, 0));
    }
    blocks.push_back(static_cast<char*>(std::memset(block, fill, kSize)));
  }
  for (char fill = 'a'; char* block : blocks) {
    block = static_cast<char*>(functions.realloc(block, 100'000, &memory));
    EXPECT_EQ(std::string(block, kSize), std::string(kSize, fill++));
    functions.free(block, &memory);
  }
}

}  // namespace
}  // namespace mooring::kube
