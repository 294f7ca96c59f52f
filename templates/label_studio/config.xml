<View>
  <Style>
    .page { display: flex; flex-wrap: wrap; gap: 12px; align-items: flex-start; }
    .scan { flex: 5 1 480px; min-width: 0; }
    .aside { flex: 2 1 300px; min-width: 0; }
    .card { border: 1px solid #8884; border-radius: 8px; padding: 8px 10px; margin-bottom: 8px; }
    .card input[type=range] { width: 70%; margin-right: 8px; }
    .card img { width: 100%; border-radius: 6px; }
    .card table { width: 100%; font-size: 13px; border-collapse: collapse; }
    .card td, .card th { padding: 3px 6px; text-align: left; border-bottom: 1px solid #8883; }
  </Style>
  <View className="page">
    <View className="scan">
      <RectangleLabels name="box" toName="bev" strokeWidth="2" opacity="0.1" canRotate="true" smart="false">
        {%- for name in classes %}
        <Label value="{{ name }}" background="{{ loop.cycle('#22c55e', '#f43f5e', '#f59e0b', '#a855f7', '#06b6d4', '#ec4899', '#a3e635', '#3b82f6') }}"/>
        {%- endfor %}
      </RectangleLabels>
      <Image name="bev" value="$bev" zoom="true" zoomControl="true" rotateControl="false" maxWidth="100%" maxHeight="74vh"/>
    </View>
    <View className="aside">
      <View className="card" visibleWhen="region-selected" whenTagName="box">
        <Header size="5" value="Centre z (m)"/>
        <Number name="z" toName="bev" perRegion="true" slider="true" min="{{ z.low_m }}" max="{{ z.high_m }}" step="0.01"/>
        <Header size="5" value="Height (m)"/>
        <Number name="height" toName="bev" perRegion="true" slider="true" min="{{ height.low_m }}" max="{{ height.high_m }}" step="0.01"/>
        <Choices name="flags" toName="bev" perRegion="true" choice="multiple" showInline="true">
          <Choice value="{{ flip }}" hotkey="x"/>
        </Choices>
      </View>
      <View className="card">
        <HyperText name="why" value="$why" inline="true" selectionEnabled="false"/>
      </View>
    </View>
  </View>
</View>
